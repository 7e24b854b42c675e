"""Real workers that are killed or stopped between sending and recording."""

import base64
import signal

import pytest

from ctrlflow import Client
from ctrlflow.ops.lab.nats import NatsServer
from tests.actors.delivery.outside import (
    NOTIFYING,
    PASSWORD,
    Webhooks,
    deliveries,
    notices,
    set_channels,
    standing,
)
from tests.support.commands import Commands, Processes, step
from tests.support.nats import until
from tests.support.stores import once, sql
from tests.support.xnl import flow, write

OUTCOMES = ("delivered", "skipped", "resend")


@pytest.fixture
def stuck():
    with Webhooks() as server:
        server.answering.clear()
        yield server


async def reaches(client, wanted):
    async def is_there():
        return wanted.items() <= (await standing(client)).items()

    await once(is_there)


async def test_a_kill_under_each_setting_each_way_to_settle_and_a_graceful_stop(tmp_path, webhooks, stuck):
    """One story, since a worker is dear to start."""
    data = tmp_path / ".ctrlflow"
    tables = [webhooks.channel(name, name, on_unknown=name) for name in ("resend", "skip", "ask")]
    set_channels(data, *tables, stuck.channel("stuck", "stuck"))
    write(tmp_path / "flow", {"manifest.xnl": flow(step("notify"), name="t.Flow"), "steps.py": NOTIFYING})
    with NatsServer(tmp_path / "nats") as server, Processes(tmp_path) as processes:
        words = ("worker", "--nats", server.url, "--json", "--log-level", "debug", "--grace", 2)
        first = processes.start(*words)
        await first.ready()
        async with Client(nats=server.url) as client:
            await client.deploy(tmp_path / "flow")
            webhooks.answering.clear()
            sent = notices("resend", "again") + notices("skip", "never") + notices("ask", *OUTCOMES)
            await client.start("t.Flow", sent)
            await until(lambda: len(webhooks.got) == 5)
            assert set((await standing(client)).values()) == {("sending", 1)}
            first.send_signal(signal.SIGKILL)
            await first.ended()
            webhooks.answering.set()

            second = processes.start(*words)
            await second.ready()
            asked = dict.fromkeys(OUTCOMES, ("unknown", 1))
            await reaches(client, {"again": ("delivered", 2), "never": ("skipped", 1), **asked})
            cli = Commands("--nats", server.url)
            for each in await deliveries(client, "unknown"):
                assert (await cli("delivery", "settle", each["id"], each["title"])).code == 0
            settled = {"delivered": ("delivered", 1), "skipped": ("skipped", 1), "resend": ("delivered", 2)}
            await reaches(client, settled)
            assert [title for _, title in webhooks.got] == [
                *("delivered", "resend", "resend", "skipped"),
                *("again", "again", "never"),
            ]

            webhooks.answering.clear()
            await client.start("t.Flow", notices("ask", "slow") + notices("stuck", "hung"))
            await until(lambda: len(webhooks.got) == 8 and stuck.got)
        second.send_signal(signal.SIGTERM)
        await once(lambda: sql(str(data / "store.sqlite"), "SELECT 1 FROM workers WHERE leaving"))
        webhooks.answering.set()
        assert (await second.ended()).code == 0
    async with Client(data=data) as client:
        left = await standing(client)
    assert (left["slow"], left["hung"]) == (("delivered", 1), ("sending", 1))

    assert webhooks.requests[0][2] == f"Basic {base64.b64encode(f'ctrlflow:{PASSWORD}'.encode()).decode()}"
    kept = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert {"store.sqlite", "1.blk"} <= {path.name for path in kept if b"ctrlflow.delivery." in kept[path]}
    for secret in (PASSWORD, f"127.0.0.1:{webhooks.server_port}"):
        assert [path.name for path in kept if secret.encode() in kept[path]] == ["channels.toml"]
