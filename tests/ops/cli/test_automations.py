"""`fact publish` and the commands on Automations."""

import json

from ctrlflow.ports.clock import SystemClock
from tests.actors.automation.bindings import automation, check, start
from tests.support.commands import bundle, step
from tests.support.xnl import write

STARTS = start('id = "fact://data/id" input = "fact://data"', "t.Echo")


async def test_with_no_worker_a_command_carries_on_all_that_its_fact_sets_off(embedded, flows, tmp_path):
    ended = check("data/flow", 'equals = "t.Echo"')
    files = {
        "first.xnl": automation("order.placed", STARTS, check("data/total", "atLeast = 100")),
        "second.xnl": automation("ctrlflow.run.completed", start('id = "next"', "t.Wait"), ended, "t.Next"),
        "third.xnl": automation(
            "packed", '<Signal { run = "next" signalKind = "job" signalKey = "pack" }>', name="t.Packed"
        ),
    }
    write(tmp_path / "automations", files)
    await embedded("deploy", flows / "Echo", flows / "Wait", tmp_path / "automations")
    publish = ("fact", "publish", "order.placed", "--payload")
    told = await embedded.text(*publish, '{"id": "o-1", "total": 100}', "--id", "e-1")
    assert (told.code, told.stdout.splitlines()[0]) == (0, "Published order.placed, with the id e-1.")
    assert "o-1" in told.stdout
    assert "signal next job pack" in told.stdout
    assert (await embedded(*publish, "{}", "--id", "e-1")).json["status"] == "duplicate"
    await embedded("fact", "publish", "packed")
    runs = (await embedded("list")).json["runs"]
    assert [(run["id"], run["status"]) for run in runs] == [("next", "completed"), ("o-1", "completed")]

    await embedded(*publish, '{"id": "o-2", "total": 5}', "--id", "e-2")
    why = "condition-false: Check fact://data/total atLeast 100 is false: the value is 5."
    listed = (await embedded.text("automation", "firings", "t.A")).stdout.splitlines()
    assert (listed[1].endswith(why), listed[2].endswith("StartFlow t.Echo, run o-1")) == (True, True)
    tested = await embedded.text("automation", "backtest", tmp_path / "automations/first.xnl")
    assert "1 would fire, 1 skipped. Nothing was fired." in tested.stderr
    explained = await embedded.text("automation", "backtest", "t.A", "--fact", "e-2")
    assert f"As deployed: skipped  {why}" in explained.stdout


async def test_pause_resume_retry_and_remove(embedded, flows, tmp_path):
    async def do(verb, *words):
        return (await embedded("automation", verb, "t.A", *words)).json

    write(tmp_path, {"a.xnl": automation("x", STARTS)})
    assert (await embedded("deploy", flows / "Echo", "a.xnl")).json["automations"][0]["name"] == "t.A"
    assert (await do("pause"))["status"] == "paused"
    for id in "ab":
        event = {"specversion": "1.0", "id": id, "source": "/shop", "data": {"id": id}}
        assert (await embedded("fact", "publish", "x", "--payload", json.dumps(event))).json["id"] == id
    resumed = await embedded.text("automation", "resume", "t.A")
    assert "It missed 2 Facts" in resumed.stderr
    assert "automation retry --missed t.A" in resumed.stderr
    assert await do("retry") == {"firings": []}
    assert [each["status"] for each in (await do("retry", "--missed"))["firings"]] == ["fired"] * 2
    assert [run["status"] for run in (await embedded("list")).json["runs"]] == ["completed"] * 2
    newest = await do("firings", "--limit", 1)
    oldest = await do("firings", "--limit", 1, "--cursor", newest["next"])
    assert [page["firings"][0]["cause"]["id"] for page in (newest, oldest)] == ["b", "a"]
    assert oldest["next"] is None
    assert await do("remove") == {"name": "t.A", "status": "removed"}
    assert (await do("pause"))["error"]["code"] == "automation-not-found"


async def test_a_schedule_does_not_tick_under_a_command_and_the_list_says_so(embedded, tmp_path, monkeypatch):
    flow = bundle(tmp_path, "Echo", step("echo"))
    write(flow, {"schedule.xnl": automation("everyMs = 60000", start(flow="t.Echo"))})
    await embedded("deploy", flow)
    await embedded("automation", "resume", "t.A")
    now = SystemClock.now
    monkeypatch.setattr(SystemClock, "now", lambda clock: now(clock) + 3_600_000)
    assert (await embedded("run", flow)).code == 0
    assert (await embedded("automation", "firings", "t.A")).json["firings"] == []
    listed = await embedded.text("automation", "list")
    assert ("every 60,000 ms" in listed.stdout, "No worker is up" in listed.stderr) == (True, True)


async def test_mistakes_are_refused(embedded, flows):
    await embedded("deploy", flows / "Echo")
    for words, refusal in [
        (("fact", "publish", "ctrlflow.run.completed"), (1, "invalid-fact")),
        (("fact", "publish", "x", "--source", "/ctrlflow/run"), (1, "invalid-fact")),
        (("fact", "publish", "x", "--payload", '{"specversion": "1.0", "type": "y"}'), (1, "invalid-fact")),
        (("fact", "publish", "x", "--payload", "{"), (2, "invalid-json")),
        (("automation", "firings", "t.None"), (1, "automation-not-found")),
        (("automation", "retry", "t.None", "id", "--missed"), (2, "usage")),
        (("automation", "backtest", flows / "Echo"), (1, "invalid-request")),
    ]:
        assert (await embedded(*words)).refusal == refusal, words
    assert (await embedded("dead-letter", "list")).json["deadLetters"] == []
