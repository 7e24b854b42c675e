"""The shipped configuration, on a real server with a real worker."""

import json
from pathlib import Path

import nats
import pytest

from ctrlflow import Client, Engine
from tests.support.nats import NatsServer, connected, refusal, refused_connection
from tests.support.xnl import flow, write

CONF = Path(__file__).parents[3] / "ops/deploy/nats.conf"
ROLES = ("operator", "sender", "watcher")
WAITING = flow('<ExternalJob #job { signalKind = "job" signalKey = "done" }>')


@pytest.fixture
def unstarted(tmp_path, monkeypatch):
    for role in ROLES:
        monkeypatch.setenv(f"{role.upper()}_PASSWORD", f"p1{role}")
    # NatsServer gives the address and the folder.
    lines = [line for line in CONF.read_text().splitlines() if not line.startswith(("listen", "jetstream"))]
    server = NatsServer(tmp_path / "nats", "\n".join(lines))
    yield server
    server.kill()


@pytest.fixture
def url(unstarted):
    server = unstarted.start()
    return lambda role: server.url.replace("://", f"://{role}:p1{role}@")


@pytest.fixture
async def operator(url, tmp_path):
    write(tmp_path, {"flow.xnl": WAITING})
    async with Engine(nats=url("operator"), data=tmp_path / "data"), Client(nats=url("operator")) as client:
        await client.deploy(tmp_path / "flow.xnl")
        yield client


async def test_each_role_does_its_job(url, operator):
    async with (
        await nats.connect(url("watcher")) as watcher,
        await nats.connect(url("sender")) as plain,
        Client(nats=url("sender")) as sender,
    ):
        endings = await watcher.subscribe("ctrlflow.events.run.*.completed")
        facts = await watcher.subscribe("ctrlflow.events.fact.order.>")
        await watcher.flush()
        await plain.jetstream().publish("ctrlflow.fact.order.placed", b"1")
        assert (await sender.publish("order.paid", 2))["status"] == "pending"
        assert sorted([json.loads((await facts.next_msg(60)).data)["data"] for _ in range(2)]) == [1, 2]
        await plain.jetstream().publish("ctrlflow.start.a", b'{"flow": "t.Flow"}')
        await sender.signal("a", "job", "done", 42)
        assert json.loads((await endings.next_msg(60)).data)["data"] == {"flow": "t.Flow", "output": 42}
        await plain.jetstream().publish("ctrlflow.correlate", b'{"signalKind": "job", "signalKey": "j"}')
        await sender.start("t.Flow", id="b")
        await plain.jetstream().publish("ctrlflow.cancel.b")
    assert (await operator.result("b")).status == "cancelled"


@pytest.mark.parametrize(
    ("role", "unpublishable", "unheard"),
    [
        ("sender", [], ["ctrlflow.events.>"]),
        (
            "watcher",
            [
                "ctrlflow.start.b",
                "ctrlflow.signal.a",
                "ctrlflow.cancel.a",
                "ctrlflow.correlate",
                "ctrlflow.fact.a",
            ],
            [],
        ),
    ],
)
async def test_no_role_does_the_job_of_another(url, operator, tmp_path, role, unpublishable, unheard):
    await operator.start("t.Flow", id="a")
    async with Client(nats=url(role)) as client:
        for call in (client.deploy(tmp_path / "flow.xnl"), client.status("a"), client.history("a")):
            assert (await refusal(call)).code == "not-permitted"
    async with connected(url(role)) as broker:
        for subject in (
            *unpublishable,
            "ctrlflow.api.deploy",
            "ctrlflow.events.run.a.completed",
            "ctrlflow.events.fact.a",
            "ctrlflow.mailbox.0.run.a",
            "ctrlflow.internal.marker",
            "$JS.API.STREAM.INFO.CTRLFLOW_INGRESS",
        ):
            assert (await refusal(broker.request(subject, b"", 60))).code == "not-permitted", subject
        for subject in (*unheard, "ctrlflow.signal.>", "ctrlflow.api.>", "ctrlflow.mailbox.>"):
            assert (await refusal(broker.subscribe(subject, print))).code == "not-permitted", subject
    assert [(run.id, run.status) async for run in operator.list()] == [("a", "waiting")]


@pytest.mark.parametrize("role", ["sender", "watcher"])
async def test_an_operators_replies_reach_no_other_role(url, operator, role):
    async with await nats.connect(url(role)) as other, await nats.connect(url("operator")) as plain:
        inboxes = [await other.subscribe(each) for each in ("_INBOX.>", "ctrlflow.internal.inbox.>")]
        await other.flush()
        await operator.start("t.Flow", id="a")
        assert json.loads((await plain.request("ctrlflow.api.status", b'{"run": "a"}', 60)).data)["id"] == "a"
        await other.flush()
        assert [inbox.pending_msgs for inbox in inboxes] == [0, 0]


async def test_nobody_gets_in_without_the_password(url):
    for wrong in (url("operator").replace("p1operator", "p1sender"), "nats://" + url("sender").split("@")[1]):
        assert "refused the credentials" in (await refused_connection(wrong)).message


def test_the_server_does_not_start_without_a_password(unstarted, monkeypatch):
    monkeypatch.delenv("OPERATOR_PASSWORD")
    with pytest.raises(RuntimeError, match="OPERATOR_PASSWORD"):
        unstarted.start()
