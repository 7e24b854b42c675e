"""Runs that are huge, long or damaged, and a store that is locked."""

import asyncio
import sqlite3
from contextlib import closing

import msgspec
import pytest

from ctrlflow import CtrlflowError
from ctrlflow.actors.host.actor import FUEL
from ctrlflow.actors.host.snapshots import SnapshotWriter
from ctrlflow.actors.run.actor import RunActor
from ctrlflow.actors.run.commands import Answer
from ctrlflow.actors.run.program import stored_program
from ctrlflow.actors.run.state import Header
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message, Start
from ctrlflow.definitions.values import Value
from tests.support.xnl import F, flow, revision_of

WAIT = '<ExternalJob #wait { signalKind = "k" signalKey = "go" }>'


def measure_commits(world, measure):
    """A list that gains the measure of each commit that this worker makes from now on."""
    store, measures = world.engine._station.around.store, []
    commit = store.commit

    async def measured(lease, number, changes):
        measures.append(measure(changes))
        return await commit(lease, number, changes)

    store.commit = measured
    return measures


def size(changes):
    return len(msgspec.msgpack.encode(changes))


async def test_cancelling_20000_waiting_items_goes_in_batches_through_a_crash_and_holds_up_no_other(world):
    def strands():
        return world.sql("SELECT count(*) FROM parts WHERE key LIKE 'strand/%'")[0][0]

    await world.deploy("", "t.Small")
    await world.deploy(f"<ForEach #each {{ when = @same concurrency = 20000 }} [ {WAIT} ]>")
    rows = measure_commits(world, lambda c: max(len(c.parts), len(c.dropped), len(c.facts)))
    await world.publish("start", "huge", {"flow": "t.Flow", "input": [0] * 20_100})
    assert strands() == 20_000

    await world.publish("cancel", "huge", b"", settle=False)
    await world.publish("start", "small", {"flow": "t.Small"}, settle=False)
    await world.crash_when(lambda: strands() <= 10_000)
    assert strands() > 0
    assert world.sql("SELECT id, status FROM actors") == [("huge", "running"), ("small", "completed")]
    assert max(rows) <= FUEL + 5

    await world.boot()
    assert ((await world.find("huge")).status, world.leftovers()) == ("cancelled", [])
    counts = dict(
        world.sql("SELECT json_extract(CAST(event AS TEXT), '$.type'), count(*) FROM facts GROUP BY 1")
    )
    assert counts["ctrlflow.run.wait.opened"] == counts["ctrlflow.run.wait.closed"] == 20_000


async def test_a_long_loop_writes_as_little_and_keeps_as_little_at_its_end_as_at_its_start(world):
    rounds, stored = 1000, "SELECT count(*), sum(length(data)) FROM parts"

    async def step(runtime, input, config):
        if input in (100, rounds - 1):
            await world.hold(runtime)
        return input + 1

    async def done(runtime, input, config):
        return input == rounds

    await world.deploy("<Until #u { when = @done } [ <Run #a { src = @step }> ]>", step=step, done=done)
    written = measure_commits(world, lambda c: c.parts and size([c.parts, c.facts, c.values]))
    run = await world.start(input=0)
    [(early_rows, early_bytes)] = world.sql(stored)
    await world.release("u[100]/a")
    [(late_rows, late_bytes)] = world.sql(stored)
    written = list(filter(None, written))
    # Only the numbers grow, by a digit or two each.
    assert early_rows == late_rows == 1 and late_bytes <= early_bytes + 20
    assert max(written[-100:]) <= max(written[100:200]) + 40

    world.calls.clear()
    await world.crash()
    world.sql("DELETE FROM facts")  # so recovery cannot be replaying them
    await world.boot()
    await world.release(f"u[{rounds - 1}]/a")
    assert (run.output, run.paths) == (rounds, [f"u[{rounds - 1}]/a", f"u[{rounds}]"])


def test_after_100000_rounds_the_actor_is_no_larger_and_is_restored_from_its_header_alone(tmp_path):
    """At a size for which the store, with one commit to each step, would take minutes."""
    body = f"<Until #u {{ when = {F} maxIterations = 100000 }} [ <Run #a {{ src = {F} }}> ]>"
    program = stored_program("r", revision_of(tmp_path, flow(body)).plan)
    actor = RunActor("id", "uid", Header(), {("default", "t.Flow"): program}, Limits())
    actor.receive(Message("m", "run", "id", 0, Start("t.Flow"), "id"), 0)
    false, sizes = Answer(Value(b"false")), []
    for _ in range(2):
        for _ in range(100_000):  # a round is two calls
            [(number, _)] = actor.take_commands(0)
            actor.report(number, false, 0)
            assert len(actor.turn.facts) <= 2 and not actor.turn.parts
            actor.turn.clear()
        sizes.append(len(SnapshotWriter().encode(actor.header)))
    assert sizes[1] <= sizes[0] + 5 < 200
    restored = RunActor("id", "uid", actor.header, {}, Limits())
    restored.restore(program, [])
    assert [command.callee.path for _, command in restored.take_commands(0)] == ["u[100000]"]


async def test_a_large_value_that_passes_unchanged_through_100_steps_is_written_once(world):
    large, steps = "x" * 2**20, [f"<Run #s{n} {{ src = @same }}>" for n in range(100)]
    steps.insert(50, "<Timer #t { durationMs = 1 }>")
    await world.deploy(" ".join(steps))
    first_half = measure_commits(world, lambda changes: (len(changes.values), size(changes)))
    run = await world.start(input=large)
    await world.restart()
    second_half = measure_commits(world, lambda changes: (len(changes.values), size(changes)))
    await world.advance(ms=1)
    values, sizes = zip(*first_half, *second_half, strict=True)
    assert (run.output, len(run.paths), sum(values)) == (large, 100, 1)
    assert sum(sizes) < 2.2 * 2**20  # the other copy is the start message


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE parts SET data = x'c1' WHERE uid = ?",
        "DELETE FROM parts WHERE uid = ?",
        "DELETE FROM large_values WHERE digest IN (SELECT digest FROM holdings WHERE uid = ?)",
    ],
)
async def test_a_damaged_run_holds_up_no_other(world, damage):
    await world.deploy(
        f"<Timeout #t {{ timeoutMs = 1000 }} [ <Run #a {{ src = @hold }}> ]> {WAIT}",
    )
    for id in ("before", "damaged", "after"):
        await world.engine.start("t.Flow", id * 2000, id=id)
    await world.settle()
    await world.crash()
    world.sql(damage, *world.sql("SELECT uid FROM actors WHERE id = 'damaged'")[0])
    await world.boot(settle=False)
    with pytest.raises(CtrlflowError, match="run-unreadable"):
        await world.engine.signal("damaged", "k", "go")
    if "large_values" not in damage:  # which a status has no need of
        with pytest.raises(CtrlflowError, match="run-unreadable"):
            await world.engine.status("damaged")
    world.clock.advance(1000)
    for id in ("before", "after"):
        assert (await world.engine.result(id)).fault["code"] == "timeout"


async def test_a_write_lock_held_by_another_program_loses_nothing_and_reaches_no_caller(world):
    async def listed():
        return [run async for run in world.engine.list()]

    await world.deploy("<Run #a { src = @add_one }>")
    with closing(sqlite3.connect(world.store_file, isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        starts = [asyncio.create_task(world.engine.start("t.Flow", n, id=str(n))) for n in range(200)]
        for _ in range(4):
            acknowledged, _ = await asyncio.wait(starts, timeout=0.5)
            assert (acknowledged, await listed()) == (set(), [])
        other.execute("COMMIT")
    await asyncio.gather(*starts, listed())
    await world.settle()
    assert [run.status for run in await listed()] == ["completed"] * 200
    assert sorted(call.input for call in world.calls) == list(range(200))
