import asyncio

import pytest
from structlog.testing import capture_logs

from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers.nats import dial
from tests.support.nats import NatsServer, connected, eventually, read, refusal, until


async def echo(_, data):
    return data


async def test_subscriptions_and_servers_outlive_a_restart(server, worker):
    heard = asyncio.Queue()
    await worker.serve("echo", echo)
    await worker.subscribe("before", lambda subject, _: heard.put_nowait(subject))
    unsubscribe = await worker.subscribe("dropped", lambda subject, _: heard.put_nowait(subject))
    with capture_logs() as logs:
        server.kill()
        await until(lambda: logs)
    await worker.publish("before", b"never sent")
    await worker.subscribe("during", lambda subject, _: heard.put_nowait(subject))
    await unsubscribe()
    assert "nothing was sent" in (await refusal(worker.request("echo", b"", 0.01))).message
    server.start()
    assert await worker.request("echo", b"1", 60) == b"1"
    for subject in ("dropped", "during", "before"):
        await worker.publish(subject, b"")
    assert [await heard.get(), await heard.get()] == ["during", "before"]


async def test_it_outlives_an_error_on_which_nats_py_closes(tmp_path):
    with NatsServer(tmp_path, "max_control_line: 512") as server:
        async with connected(server.url) as broker:
            await broker.serve("echo", echo)
            with pytest.raises(BrokerUnavailable, match="was lost"):
                await broker.request("x" * 1000, b"", 60)
            assert await broker.request("echo", b"1", 60) == b"1"


@pytest.mark.parametrize("unsent_mib", [0, 30])
async def test_a_silent_server_is_noticed(server, monkeypatch, unsent_mib):
    monkeypatch.setattr(dial, "_PING_S", 0.1)
    async with connected(server.url) as broker:
        await broker.serve("echo", echo)
        server.freeze()
        for _ in range(unsent_mib):
            await broker.publish("news", b"x" * broker.max_payload)
        with pytest.raises(BrokerUnavailable, match="was lost"):
            await broker.request("echo", b"", 600)
        server.thaw()
        assert await eventually(lambda: broker.request("echo", b"1", 1)) == b"1"


async def test_closing_does_not_wait_for_a_silent_server(server, worker):
    server.freeze()
    for _ in range(30):
        await worker.publish("news", b"x" * worker.max_payload)
    await worker.close()
    assert "closed" in (await refusal(worker.submit("ctrlflow.signal.a", b""))).message


async def test_a_worker_makes_the_streams_again_on_a_wiped_server(server, worker):
    await worker.submit("ctrlflow.signal.a", b"old")
    await worker.publish_events([("ctrlflow.events.run.a.started", b"")] * 5)
    reader = worker.read_ingress(1)
    (old,) = await read(reader, 1)
    server.wipe()
    async with connected(server.url) as sender:
        await eventually(lambda: sender.submit("ctrlflow.signal.a", b"new"))
    await reader.ack([old])
    (new,) = await read(reader, 1)
    assert (new.data, new.sequence) == (b"new", old.sequence)
    assert new.time_ns != old.time_ns
    await worker.publish_events([("ctrlflow.events.run.a.completed", b"")])
