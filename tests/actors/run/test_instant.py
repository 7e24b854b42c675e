"""Instant flows: called in memory, started as a run, and called by durable flows."""

import asyncio

import pytest

from ctrlflow import CtrlflowError, Fault
from tests.support.nats import until

INSTANT = "InstantCtrlFlow"
CALL = '<CallFlow #call { flow = "instant-ctrl-flow://t.Quick" }>'


async def test_a_call_gives_the_output_and_stores_nothing(world):
    await world.deploy(
        """<ForEach #each { when = @same concurrency = 700 } [ <Parallel #p ( <Lanes [
          <Lane #x [ <Run #a { src = @add_one }> ]> <Lane #y [ <Delay #d { durationMs = 0 }> ]>
        ]> )> ]>""",
        root=INSTANT,
    )
    assert await world.engine.call("t.Flow", [*range(800)]) == [{"x": n + 1, "y": n} for n in range(800)]
    assert world.sql("SELECT uid FROM actors UNION SELECT uid FROM facts") == []


async def test_a_call_raises_the_flows_fault(world):
    await world.deploy("<Run #a { src = @fail config = { retryable = false } }>", root=INSTANT)
    with pytest.raises(Fault, match=r"At a in t\.Flow") as raised:
        await world.engine.call("t.Flow")
    assert (raised.value.code, raised.value.retryable) == ("broken", False)


async def test_only_an_instant_flow_can_be_called(world):
    await world.deploy("")
    with pytest.raises(CtrlflowError, match="flow-not-found"):
        await world.engine.call("t.Flow")


async def test_each_call_has_its_own_idempotency_keys(world):
    await world.deploy(
        "<Run #a { src = @key }>", root=INSTANT, key=lambda runtime, *_: runtime.idempotency_key
    )
    assert await world.engine.call("t.Flow") != await world.engine.call("t.Flow")


async def test_cancelling_a_call_cancels_all_its_steps(world):
    await world.deploy(
        "<ForEach #e { when = @same concurrency = 2 } [ <Run #a { src = @hold }> ]>", root=INSTANT
    )
    call = asyncio.create_task(world.engine.call("t.Flow", [1, 2]))
    await until(lambda: len(world.held) == 2)
    call.cancel()
    await until(lambda: len(world.interrupted) == 2)
    with pytest.raises(asyncio.CancelledError):
        await call


async def test_a_delay_waits_within_the_call_and_passes_the_value_through(world):
    run = await world.run("<Delay #d { durationMs = 1000 }>", "kept", root=INSTANT)
    await world.advance(ms=999)
    assert (run.status, run.waits) == ("running", [])
    await world.advance(ms=1)
    assert run.output == "kept"


async def test_timeout_and_backoff_work_in_memory(world):
    await world.deploy(
        """<Retry #r { maxAttempts = 2 backoffMs = 500 } [
          <Timeout #t { timeoutMs = 1000 } [ <Run #a { src = @hold }> ]>
        ]>""",
        root=INSTANT,
    )
    call = asyncio.create_task(world.engine.call("t.Flow"))
    await until(lambda: world.held)
    await world.advance(ms=1000)
    await until(lambda: world.interrupted)
    await world.advance(ms=500)
    await until(lambda: world.held)
    await world.release("r@2/t/a", "done")
    assert (await call, [each.at for each in world.calls]) == ("done", [0, 1500])


async def test_a_started_instant_flow_has_a_stored_outcome_and_only_a_start_and_an_end(world):
    run = await world.run("<Run #a { src = @add_one }> <Run #b { src = @add_one }>", 1, root=INSTANT)
    await world.restart()
    assert (await world.engine.result(run.id)).output == 3
    assert [what for what, _ in await run.events()] == ["started", "completed"]


async def test_an_instant_call_is_one_step_of_its_caller(world):
    await world.deploy(
        "<Run #a { src = @add_one }> <Return #r> <Run #b { src = @fail }>", "t.Quick", root=INSTANT
    )
    run = await world.run(CALL + "<Run #after { src = @add_one }>", 1)
    assert (run.output, run.paths) == (3, ["call/a", "after"])
    assert [step["path"] for step in await run.events("step.completed")] == ["call", "after"]
    assert world.sql("SELECT id FROM actors") == [(run.id,)]


async def test_an_instant_call_cut_off_by_a_crash_runs_again_whole_with_the_same_keys(world):
    keys = []
    await world.deploy(
        "<Run #a { src = @key }> <Delay #d { durationMs = 1000 }>",
        "t.Quick",
        root=INSTANT,
        key=lambda runtime, *_: keys.append(runtime.idempotency_key),
    )
    run = await world.run(CALL)
    await world.restart()
    await world.advance(seconds=1)
    assert (run.status, len(keys), len(set(keys))) == ("completed", 2, 1)


async def test_an_instant_calls_fault_reaches_the_callers_retry(world):
    await world.deploy("<Run #a { src = @fail }>", "t.Quick", root=INSTANT)
    run = await world.run(f"<Retry #r {{ maxAttempts = 2 }} [ {CALL} ]>")
    assert (run.fault["code"], run.paths) == ("broken", ["r@1/call/a", "r@2/call/a"])
