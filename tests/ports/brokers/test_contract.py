"""What the Broker port promises, on every adapter."""

import asyncio
import json
import random
import time

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB, Limits
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ports.broker import BrokerUnavailable, NoResponders
from ctrlflow.ports.brokers import serving
from ctrlflow.ports.brokers.memory import Hub, MemoryBroker
from ctrlflow.ports.brokers.nats import NatsBroker
from ctrlflow.ports.clock import SystemClock
from tests.support.nats import NatsServer, eventually, read, refusal

SMALL = Limits(max_revision_bytes=3 * MIB, max_value_bytes=MIB)  # bodies of up to 5 MiB


@pytest.fixture(params=["memory", "nats"])
async def connect(request, tmp_path):
    hub, server, brokers = Hub(SystemClock()), NatsServer(tmp_path), []

    async def connect(limits=SMALL, prefix="ctrlflow"):
        if request.param == "memory":
            brokers.append(MemoryBroker(Subjects(prefix), limits, hub))
        else:
            brokers.append(await NatsBroker.connect(server.url, Subjects(prefix), limits))
        return brokers[-1]

    if request.param == "nats":
        server.start()
    try:
        yield connect
        for broker in brokers:
            await broker.close()
    finally:
        server.kill()


@pytest.fixture
async def worker(connect):
    broker = await connect()
    await broker.create_streams()
    return broker


async def listen(broker, pattern):
    heard = asyncio.Queue()
    await broker.subscribe(pattern, lambda subject, data: heard.put_nowait((subject, data)))
    return heard


async def echo(_, data):
    return data


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a.b", ["a.b"]),
        ("a.*", ["a.b", "a.c", "a.*"]),
        ("a.>", ["a.b", "a.c", "a.b.c", "a.*"]),
        ("*.b.*", ["a.b.c"]),
        ("*.*.>", ["a.b.c"]),
    ],
)
async def test_wildcards(connect, pattern, expected):
    speaker, listener, heard, ended = await connect(), await connect(), [], asyncio.Event()
    await listener.subscribe(pattern, lambda subject, _: heard.append(subject))
    await listener.subscribe("end", lambda *_: ended.set())
    for subject in ["a", "a.b", "a.c", "a.b.c", "b.b", "a.*", "a..b", "end"]:
        await speaker.publish(subject, b"")
    assert heard == []  # never inline
    await ended.wait()
    assert heard == expected


async def test_unsubscribing_and_closing_drop_only_their_own(connect):
    speaker, closed, staying, unheard = await connect(), await connect(), await connect(), []
    await closed.subscribe("news", lambda *message: unheard.append(message))
    unsubscribe = await staying.subscribe("news", lambda *message: unheard.append(message))
    heard = await listen(staying, "news")
    await closed.close()
    await speaker.publish("news", b"1")
    await unsubscribe()
    await unsubscribe()
    assert await heard.get() == ("news", b"1")
    assert unheard == []


async def test_a_failing_subscriber_stops_nothing(worker):
    await worker.subscribe("news", lambda *_: 1 / 0)
    heard = await listen(worker, "news")
    await worker.publish("news", b"1")
    await worker.publish("news", b"2")
    assert [(await heard.get())[1] for _ in range(2)] == [b"1", b"2"]


async def test_ingress_keeps_order_and_takes_plain_publishes(connect, worker):
    sender, began = await connect(), time.time_ns() - 1_000_000
    await sender.submit("ctrlflow.start.a", b"1")
    await sender.publish("ctrlflow.signal.a.b", b"2")
    await sender.submit("ctrlflow.internal.marker", b"")
    got = await read(worker.read_ingress(1), 3, limit=2)
    assert [(each.subject, each.data, each.sequence, each.traceparent) for each in got] == [
        ("ctrlflow.start.a", b"1", 1, None),
        ("ctrlflow.signal.a.b", b"2", 2, None),
        ("ctrlflow.internal.marker", b"", 3, None),
    ]
    assert began <= got[0].time_ns < got[1].time_ns < got[2].time_ns


async def test_an_idle_fetch_returns_nothing_and_a_cancelled_one_loses_nothing(worker):
    reader = worker.read_ingress(1)
    assert await reader.fetch(10) == []
    fetching = asyncio.create_task(reader.fetch(10))
    await asyncio.sleep(0)
    fetching.cancel()
    await worker.submit("ctrlflow.signal.a", b"1")
    assert [each.data for each in await reader.fetch(10)] == [b"1"]


async def test_a_new_reader_begins_at_the_oldest_unacked_and_old_acks_do_nothing(connect, worker):
    for number in range(5):
        await worker.submit("ctrlflow.signal.a", b"%d" % number)
    old = worker.read_ingress(1)
    taken = await read(old, 3, limit=1)
    heir = await connect()
    assert [each.sequence for each in await read(heir.read_ingress(2), 5)] == [1, 2, 3, 4, 5]
    await old.ack(taken)
    await worker.submit("ctrlflow.signal.a", b"5")
    assert [each.sequence for each in await read(heir.read_ingress(3), 6)] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(BrokerUnavailable):
        while True:
            await old.fetch(10)


async def test_a_reader_replaces_one_of_a_higher_epoch_left_by_another_database(connect, worker):
    await worker.submit("ctrlflow.signal.a", b"1")
    await read(worker.read_ingress(7), 1)
    await worker.close()
    assert (await read((await connect()).read_ingress(1), 1))[0].data == b"1"


async def test_a_reader_recovers_from_a_deposed_one_that_began_late(connect, worker):
    await worker.submit("ctrlflow.signal.a", b"1")
    rightful = worker.read_ingress(2)
    await read(rightful, 1)
    await read((await connect()).read_ingress(1), 1)
    await worker.submit("ctrlflow.signal.a", b"2")
    assert [each.data for each in await read(rightful, 2)] == [b"1", b"2"]


async def test_a_full_ingress_refuses_until_something_is_acked(connect):
    worker = await connect(Limits(max_ingress_messages=2))
    await worker.create_streams()
    await worker.submit("ctrlflow.signal.a", b"1")
    await worker.submit("ctrlflow.signal.a", b"2")
    assert (await refusal(worker.submit("ctrlflow.signal.a", b"refused"))).code == "ingress-full"
    reader = worker.read_ingress(1)
    await reader.ack(await read(reader, 1, limit=1))
    await eventually(lambda: worker.submit("ctrlflow.signal.a", b"3"))
    assert [each.data for each in await read(worker.read_ingress(2), 2)] == [b"2", b"3"]


async def test_streams_can_be_raced_and_take_new_limits(connect):
    workers = [await connect(Limits(max_ingress_messages=1)) for _ in range(6)]
    await asyncio.gather(*(each.create_streams() for each in workers))
    await workers[0].submit("ctrlflow.signal.a", b"1")
    await (await connect(Limits(max_ingress_messages=2, max_event_age_ms=1))).create_streams()
    await workers[0].submit("ctrlflow.signal.a", b"2")
    assert (await refusal(workers[0].submit("ctrlflow.signal.a", b"3"))).code == "ingress-full"


async def test_similar_prefixes_have_streams_of_their_own(connect):
    prefixes = ["a", "A", "a.b", "a_b", "a-b", "A.B", ".".join(["x" * 64] * 4)]
    workers = {prefix: await connect(prefix=prefix) for prefix in prefixes}
    for prefix, worker in workers.items():
        await worker.create_streams()
        await worker.submit(Subjects(prefix).outside("signal", "\U0001f600" * 200), prefix.encode())
    for prefix, worker in workers.items():
        assert [each.data for each in await worker.read_ingress(1).fetch(10)] == [prefix.encode()]


async def test_nobody_there(connect):
    client = await connect()
    assert (await refusal(client.submit("ctrlflow.signal.a", b""))).code == "no-worker"
    for body in (b"", b"x" * 2 * MIB):
        with pytest.raises(NoResponders):
            await client.request("ctrlflow.api.status", body, 30)


async def test_a_backlog_of_the_largest_messages_comes_in_order(worker):
    for number in range(20):
        await worker.submit("ctrlflow.signal.a", bytes([number]) * worker.max_payload)
    got = await read(worker.read_ingress(1), 20)
    assert [(each.data[-1], len(each.data)) for each in got] == [(n, worker.max_payload) for n in range(20)]


async def test_what_nats_would_hang_up_on_is_refused(worker):
    heard = await listen(worker, "ctrlflow.signal.>")
    messages = [("ctrlflow.signal.a", b"x" * (worker.max_payload + 1), "value-too-large")]
    for id in ["x" * 5000, "é" * 2100, "a b", "a\r\nPUB x 0", "\ud800"]:
        messages.append((f"ctrlflow.signal.{id}", b"", "invalid-subject"))
    for subject, data, code in messages:
        await worker.publish(subject, data)
        assert (await refusal(worker.submit(subject, data))).code == code
        for events in ([(subject, data)], [(subject, data), ("ctrlflow.events.a", b"")]):
            assert (await refusal(worker.publish_events(events))).code == code
        if not data:
            assert (await refusal(worker.request(subject, data, 30))).code == code
    for pattern in ["a..b", "a.>.b", "a b", "", "a.", "x" * 5000]:
        assert (await refusal(worker.subscribe(pattern, print))).code == "invalid-subject"
    await worker.publish("ctrlflow.signal.last", b"")
    assert await heard.get() == ("ctrlflow.signal.last", b"")


async def test_events_reach_subscribers_in_order(connect, worker):
    heard = await listen(await connect(), "ctrlflow.events.>")
    events = [(f"ctrlflow.events.run.r{number}.started", b"%d" % number) for number in range(2500)]
    await worker.publish_events([])
    await worker.publish_events(events[:1])
    await worker.publish_events(events[1:])
    assert [await heard.get() for _ in events] == events


async def test_each_request_goes_to_one_server(connect):
    client, answered = await connect(), []
    for name in (b"a", b"b"):

        async def answer(subject, data, name=name):
            answered.append(data)
            return name + subject.encode()

        await (await connect()).serve("api.*", answer)
    bodies = [b"%d" % number for number in range(60)]
    assert {await client.request("api.x", body, 30) for body in bodies} == {b"aapi.x", b"bapi.x"}
    assert answered == bodies


async def test_large_bodies_go_both_ways_among_several_servers(connect):
    client = await connect()
    for _ in range(3):
        await (await connect()).serve("api.*", echo)
    step = client.max_payload
    bodies = [random.Random(size).randbytes(size) for size in (0, step, step + 1, 2 * step, 5 * MIB)]
    assert await asyncio.gather(*(client.request("api.echo", body, 60) for body in bodies)) == bodies


async def test_bodies_past_the_limit_are_refused(connect):
    async def double(_, data):
        return data * 2

    client, generous = await connect(), await connect(Limits())
    await (await connect()).serve("api.double", double)
    too_large = b"x" * (5 * MIB + 1)
    assert (await refusal(client.request("api.double", too_large, 30))).code == "value-too-large"
    for body in (too_large, b"x" * 3 * MIB):
        reply = await generous.request("api.double", body, 30)
        assert json.loads(reply)["error"]["code"] == "value-too-large"


@pytest.mark.parametrize(("most", "size"), [(4, 1), (100, 5 * MIB)], ids=["by number", "by bytes"])
async def test_a_busy_server_refuses_and_recovers(connect, monkeypatch, most, size):
    monkeypatch.setattr(serving, "MAX_REQUESTS", most)
    client, entered, release = await connect(), asyncio.Queue(), asyncio.Event()

    async def slow(*_):
        entered.put_nowait(None)
        await release.wait()
        return b"done"

    await (await connect()).serve("api.slow", slow)
    under_way = [asyncio.create_task(client.request("api.slow", b"x" * size, 60)) for _ in range(4)]
    for _ in under_way:
        await entered.get()
    assert json.loads(await client.request("api.slow", b"x" * size, 60))["error"]["code"] == "overloaded"
    release.set()
    assert await asyncio.gather(*under_way) == [b"done"] * 4
    assert await client.request("api.slow", b"x" * size, 60) == b"done"


async def test_a_failing_handler_gives_an_error_reply(worker):
    async def fail(_, data):
        raise CtrlflowError("no-such-run", "None.") if data else ValueError("private")

    await worker.serve("api.fail", fail)
    assert json.loads(await worker.request("api.fail", b"1", 30)) == {
        "error": {"code": "no-such-run", "message": "None."}
    }
    reply = await worker.request("api.fail", b"", 30)
    assert json.loads(reply)["error"]["code"] == "internal-error"
    assert b"private" not in reply


async def test_a_request_times_out_and_unsubscribing_cancels_it(worker):
    entered, cancelled = asyncio.Event(), asyncio.Event()

    async def hang(*_):
        entered.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    unsubscribe = await worker.serve("api.hang", hang)
    with pytest.raises(BrokerUnavailable):
        await worker.request("api.hang", b"", 0.05)
    await entered.wait()
    assert not cancelled.is_set()
    await unsubscribe()
    assert cancelled.is_set()
    with pytest.raises(NoResponders):
        await worker.request("api.hang", b"", 30)


async def test_closing_ends_what_is_waiting_and_refuses_more(connect, worker):
    entered = asyncio.Event()

    async def hang(*_):
        entered.set()
        await asyncio.Future()

    await (await connect()).serve("api.hang", hang)
    reader = worker.read_ingress(1)
    waiting = asyncio.create_task(worker.request("api.hang", b"", 600))
    await entered.wait()
    await worker.close()
    await worker.publish("news", b"")
    for call in (waiting, reader.fetch(1), worker.submit("ctrlflow.signal.a", b""), listen(worker, "a")):
        assert (await refusal(call)).code == "broker-unavailable"
