"""Correlated signals, shared limits, forced cancellations and a look inside, by each way to reach a run."""

import json

import pytest

from tests.support.commands import WAIT, Commands, bundle, lines_of, step
from tests.support.nats import until
from tests.support.stores import DATABASES, empty_store


def job(more=""):
    return f'<ExternalJob #paid {{ signalKind = "pay" signalKey = "input://key" correlate = true {more} }}>'


def limited(function, limit="api"):
    return step(function).replace("{", f'{{ limit = "{limit}"', 1)


async def test_a_callback_carries_its_run_on(cli, embedded, tmp_path, id):
    flow, input = bundle(tmp_path, "Paid", job(), step("echo")), json.dumps({"key": id})
    parked = await cli.text("run", flow, "--id", id, "--input", input)
    assert parked.code == 3
    assert f"waits for the correlated signal pay {id}" in parked.stdout
    assert f" correlate pay {id} --" in parked.stdout
    assert (await cli("correlate", "pay", id, "--payload", 5)).json == {"status": "forwarded", "run": id}
    assert (await cli("status" if cli is embedded else "result", id)).json["output"] == 5

    assert "The signal is kept" in (await cli.text("correlate", "pay", id, "--payload", 6)).stdout
    assert (await cli("run", flow, "--input", input)).json["output"] == 6


async def test_a_run_goes_on_through_the_queue_of_a_limit(cli, tmp_path, id):
    flow = bundle(
        tmp_path,
        "Twice",
        limited("echo", id),
        limited("chatty", id),
        limited("echo", id).replace("#echo", "#last", 1),
    )
    assert f"`ctrlflow limit set {id} " in (await cli("run", flow)).json["fault"]["message"]
    shown = {"name": id, "rate": "20/s", "concurrency": 2, "inUse": 0, "queued": 0}
    assert (await cli("limit", "set", id, "--rate", "20/sec", "--concurrency", 2)).json == shown | {
        "status": "set"
    }
    assert shown in (await cli("limit", "list")).json["limits"]
    ran = await cli.text("run", flow)
    assert (ran.code, ran.stderr.count(f"a slot of the limit {id}")) == (0, 3)
    assert (await cli("limit", "set", id, "--rate", "fast")).refusal == (2, "usage")


async def test_limits_are_listed_by_the_page_and_are_no_runs(embedded, tmp_path):
    for name in "bac":
        await embedded("limit", "set", name)
    first = (await embedded("limit", "list", "--limit", 2)).json
    rest = (await embedded("limit", "list", "--cursor", first["next"])).json
    assert [limit["name"] for limit in first["limits"] + rest["limits"]] == list("abc")
    assert (await embedded("list")).json["runs"] == []
    assert (await embedded("store", "backup", tmp_path / "copy")).json["runs"] == 0


async def test_force_cuts_a_handler_off_and_state_is_shown_only_if_asked(cli, tmp_path, id):
    state = '<StateDef #s { n = "number" }> <StateSeed #s { n = 4 }>'
    undo = f"<Ensure #safe ( <OnCancel [ {WAIT.replace('packing', 'undo')} ]> ) [ {WAIT} ]>"
    large = "x" * 5000
    await cli("run", bundle(tmp_path, "Safe", undo, children=state), "--id", id, "--input", json.dumps(large))
    assert "state" not in (await cli("status", id)).json
    inside = (await cli("status", id, "--state")).json
    assert (inside["state"], inside["values"]) == ({"n": 4}, [{"path": "safe/packing", "value": large}])
    assert 'Value at safe/packing: "xx' in (await cli.text("status", id, "--state")).stdout
    assert [wait["path"] for wait in (await cli("cancel", id)).json["waits"]] == ["safe/undo"]
    assert (await cli("status", id)).json["cancelling"] is True
    assert f"cancel --force {id}" in (await cli.text("status", id)).stdout
    forced = (await cli("cancel", id, "--force")).json
    assert (forced["status"], forced.keys() & {"cancelling", "handlerFaults"}) == ("cancelled", set())
    assert "on cancel" in (await cli.text("history", id)).stdout


async def test_a_cancelled_run_shows_that_its_undo_failed(cli, tmp_path, id):
    undo = f"<Ensure #safe ( <OnCancel [ {step('fail')} ]> ) [ {WAIT} ]>"
    await cli("run", bundle(tmp_path, "Unsafe", undo), "--id", id)
    await cli("cancel", id)
    assert [fault["code"] for fault in (await cli("result", id)).json["handlerFaults"]] == ["no-stock"]
    assert "no-stock at safe/fail" in (await cli.text("status", id)).stdout


@pytest.mark.parametrize("database", DATABASES)
async def test_a_command_carries_on_the_killed_runs_whose_slots_it_needs(database, processes, tmp_path):
    reach = ("--store", await empty_store(database, tmp_path), "--data", tmp_path / "data")
    cli, flow = Commands(*reach), bundle(tmp_path, "Held", limited("gate"))
    ledger, gate = tmp_path / "ledger", tmp_path / "gate"
    input = json.dumps({"ledger": str(ledger), "gate": str(gate)})

    async def load():
        [limit] = (await cli("limit", "list")).json["limits"]
        return limit["inUse"], limit["queued"]

    await cli("limit", "set", "api", "--concurrency", 1)
    holder = processes.start("run", flow, "--id", "holder", "--input", input, *reach)
    await until(lambda: lines_of(ledger))
    assert (await cli("start", "t.Held", "--id", "queuer", "--input", input)).json["status"] == "waiting"
    holder.kill()
    await holder.ended()
    gate.touch()
    assert (await cli("run", bundle(tmp_path, "Apart", "<Timer #nap { durationMs = 300 }>"))).code == 0
    assert await load() == (1, 1)
    assert (await cli("run", flow, "--id", "last", "--input", input)).code == 0
    for run in ("holder", "queuer"):
        assert (await cli("result", run)).code == 0
    assert await load() == (0, 0)


async def test_a_sender_may_correlate(served, tmp_path, remote, id):
    await remote("run", bundle(tmp_path, "Paid", job()), "--id", id, "--input", json.dumps({"key": id}))
    sent = await Commands("--nats", served["sender"])("correlate", "pay", id, "--payload", 7)
    assert sent.json == {"status": "pending", "run": None}
    assert (await remote("result", id)).json["output"] == 7
