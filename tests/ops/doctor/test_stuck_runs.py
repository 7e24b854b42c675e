"""Each way to be stuck, made by damaging a real store; and no alarm over a sound one."""

import asyncio

import pytest

from ctrlflow import Engine
from ctrlflow.definitions.limits import Limits
from ctrlflow.ops.doctor import find_stuck, stuck_runs
from ctrlflow.ports.store import Changes
from tests.support.stores import DATABASES, empty_store, join, message, once, opened, sql
from tests.support.xnl import flow, write

JOB = '<ExternalJob #job { signalKind = "k" signalKey = "a" }>'
FLOWS = {
    "Job": JOB,
    "Sleeper": "<Timer #hour { durationMs = 3600000 }>",
    "Parent": '<CallFlow #call { flow = "work-ctrl-flow://t.Job" }>',
    "Busy": '<Run #hold { src = "vfs://./steps.py#hold" }>',
    "Blink": "<Timer #blink { durationMs = 1 }>",
    "Bustle": """
        <CallFlow #first { flow = "work-ctrl-flow://t.Blink" }>
        <Race #race { mode = "first-completed" } ( <Candidates [
          <Candidate #slow [ <CallFlow #loser { flow = "work-ctrl-flow://t.Parent" }> ]>
          <Candidate #quick [ <CallFlow #winner { flow = "work-ctrl-flow://t.Blink" }> ]>
        ]> )>
    """,
}
STEPS = "import asyncio\n\nasync def hold(runtime, input, config):\n    await asyncio.Future()\n"
CHILD = "family = 'Parent' AND id != 'Parent'"
END = "UPDATE actors SET ended_at = 1, status = 'completed' WHERE"


def uid_of(id):
    return f"(SELECT uid FROM actors WHERE id = '{id}')"


def engine_of(url, folder):
    for name, body in FLOWS.items():
        write(folder / "flows" / name, {"manifest.xnl": flow(body, name=f"t.{name}"), "steps.py": STEPS})
    return Engine(folder / "flows", store=url, data=folder / "data", grace=0)


async def stuck_in(store):
    return [(each.run, each.code) async for each in find_stuck(store, Limits())]


@pytest.fixture(params=DATABASES)
async def url(request, tmp_path):
    return await empty_store(request.param, tmp_path)


@pytest.fixture
async def store(url, tmp_path):
    """Stopped, with a run of each of the first four flows, and a signal for a run that has not started."""

    async def at_rest():
        return len(await sql(url, "SELECT 1 FROM actors")) == 6

    async with engine_of(url, tmp_path) as engine:
        for name in ("Job", "Sleeper", "Parent", "Busy"):
            await engine.start(f"t.{name}", "large" * 10_000 if name == "Job" else 1, id=name)
        await engine.signal("Early", "k", "a")
        await once(at_rest)
    async with opened(url) as store:
        yield store


async def test_each_kind_of_damage_is_found_and_only_in_the_run_that_has_it(url, store, monkeypatch):
    monkeypatch.setattr(stuck_runs, "_PAGE", 4)
    monkeypatch.setattr(stuck_runs, "_LOADED_AT_ONCE", 3)
    [(child,)] = await sql(url, f"SELECT id FROM actors WHERE {CHILD}")
    [(header,)] = await sql(url, f"SELECT data FROM parts WHERE uid = {uid_of('Job')}")
    assert await stuck_in(store) == []
    for table, damage, expected in [
        ("actors", "UPDATE actors SET runner = NULL", [("Busy", "lost-work")]),
        (
            "actors",
            "UPDATE actors SET wake_at = NULL",
            [("Sleeper", "lost-deadline"), ("Early", "lost-deadline")],
        ),
        ("actors", "UPDATE actors SET wake_at = wake_at + 1", [("Sleeper", "lost-deadline")]),
        ("actors", f"DELETE FROM actors WHERE {CHILD}", [("Parent", "missing-child")]),
        ("actors", f"{END} {CHILD}", [("Parent", "lost-reply")]),
        ("actors", f"{END} id = 'Parent'", [(child, "orphaned-child")]),
        ("actors", "DELETE FROM actors WHERE id = 'Parent'", [(child, "orphaned-child")]),
        ("parts", "DELETE FROM parts WHERE key LIKE 'signal/%'", [("Early", "waits-for-nothing")]),
        ("parts", f"DELETE FROM parts WHERE uid = {uid_of('Busy')}", [("Busy", "run-unreadable")]),
        (
            "parts",
            f"UPDATE parts SET data = substr(data, 1, {len(header) // 2}) WHERE uid = {uid_of('Job')}",
            [("Job", "run-unreadable")],
        ),
        ("large_values", "DELETE FROM large_values", [("Job", "run-unreadable")]),
        (
            "revisions",
            "DELETE FROM revisions WHERE id IN (SELECT revision FROM actors WHERE id = 'Sleeper')",
            [("Sleeper", "revision-unreadable")],
        ),
    ]:
        await sql(url, f"CREATE TABLE sound AS SELECT * FROM {table}")
        await sql(url, damage)
        assert sorted(await stuck_in(store)) == sorted(expected), damage
        for repair in (
            f"DELETE FROM {table}",
            f"INSERT INTO {table} SELECT * FROM sound",
            "DROP TABLE sound",
        ):
            await sql(url, repair)


async def test_the_remedies_work(url, store, tmp_path):
    await sql(url, "UPDATE actors SET wake_at = NULL, runner = NULL WHERE id != 'Early'")
    await sql(url, f"DELETE FROM actors WHERE {CHILD}")
    await sql(
        url,
        "UPDATE revisions SET revision = substr(revision, 1, 9) "
        "WHERE id IN (SELECT revision FROM actors WHERE id = 'Job')",
    )
    assert len(await stuck_in(store)) == 4
    async with engine_of(url, tmp_path) as engine:
        for name in ("Sleeper", "Busy"):
            await engine.start(f"t.{name}", 1, id=name)
        await engine.cancel("Parent")
    assert await stuck_in(store) == []


async def test_a_message_on_its_way_or_taken_meanwhile_is_no_alarm(url, store, monkeypatch):
    sleeper, lease = await store.find(("run", "Sleeper")), await join(store, partitions=[0])
    await store.commit(
        lease, 1, Changes(silenced=[(sleeper.uid,)], posted=[message("tick", recipient="Sleeper")])
    )
    assert await stuck_in(store) == []

    async def taken_first(addresses, with_mail=store.with_mail):
        [(position, _)] = await store.mail(lease, 1, 1)
        await store.commit(lease, 2, Changes(actors=[sleeper], consumed=[(position,)]))
        return await with_mail(addresses)

    monkeypatch.setattr(store, "with_mail", taken_first)
    assert await stuck_in(store) == []


async def test_there_is_no_alarm_while_children_start_end_and_are_recalled(url, tmp_path):
    async def bustle(number):
        for round in range(3):
            run = await engine.start("t.Bustle", id=f"{number}-{round}")
            assert (await engine.result(run.id)).status == "completed"

    async with engine_of(url, tmp_path) as engine, opened(url) as store:
        working, looks = asyncio.gather(*map(bustle, range(8))), 0
        while not working.done():
            assert await stuck_in(store) == []
            looks += 1
        await working
    assert looks > 1


async def test_claims_and_queues_are_waits_and_an_ended_run_must_hold_neither(url, tmp_path, monkeypatch):
    monkeypatch.setitem(FLOWS, "Claimer", JOB.replace("{", "{ correlate = true"))
    monkeypatch.setitem(FLOWS, "Limited", FLOWS["Busy"].replace("{", '{ limit = "api"'))
    async with engine_of(url, tmp_path) as engine:

        async def at_rest():
            running = [run.id async for run in engine.list(status="running")]
            return running == ["holder"] and not await sql(url, "SELECT 1 FROM messages")

        await engine.set_limit("api", concurrency=1)
        for id, name in {"holder": "Limited", "queuer": "Limited", "claimer": "Claimer"}.items():
            await engine.start(f"t.{name}", id=id)
        await once(at_rest)
    async with opened(url) as store:
        assert await stuck_in(store) == []
        await sql(url, "DELETE FROM actors WHERE id = 'holder'")
        await sql(url, f"{END} id = 'claimer'")
        assert sorted(await stuck_in(store)) == [("claimer", "lost-release"), ("holder", "lost-release")]
        await store.post(message("release")._replace(kind="limit", recipient="api"))
        assert await stuck_in(store) == [("claimer", "lost-release")]
