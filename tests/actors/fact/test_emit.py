"""`runtime.emit`: a Fact is committed with its step's result, or not at all."""

import pytest

from ctrlflow import Fault
from tests.actors.automation.bindings import WAIT, data_of, stored

EMIT = "<Run #emit { src = @emit }>"
QUICK = '<CallFlow #call { flow = "instant-ctrl-flow://t.Quick" }>'


def emit(runtime, input, config):
    runtime.emit("x", runtime.path)
    return True


async def emit_and_hold(runtime, input, config):
    runtime.emit("x", runtime.path)
    return await runtime.services.hold(runtime)


async def test_facts_are_in_order_and_as_they_were_when_emitted(world):
    async def emit_twice(runtime, input, config):
        runtime.emit("x", items := [1], subject="s")
        items.append(2)
        runtime.emit("x", items)

    asking = f"<If #i ( <Branches [ <Branch #b {{ when = @emit }} [ {EMIT} ]> ]> )>"
    await world.deploy("<Run #a { src = @emit_twice }>" + asking, emit=emit, emit_twice=emit_twice)
    run = await world.start(id="order.1")
    assert data_of(world, "x") == [[1], [1, 2], *run.paths[1:]]
    first = stored(world, "x")[0]
    assert (first["source"], first["subject"], "seq" in first) == ("/ctrlflow/run/order%2E1", "s", False)


async def test_a_call_that_faults_or_gives_no_data_emits_nothing(world):
    def flaky(runtime, input, config):
        runtime.emit("x", runtime.attempt)
        if runtime.attempt == 1:
            raise OSError("It broke")
        return {2: Fault("busy", "Later"), 3: "fine"}[runtime.attempt]

    async def no_data(runtime, input, config):
        runtime.emit("x", "never")
        return object()

    body = "<Retry #r { maxAttempts = 3 } [ <Run #a { src = @flaky }> ]> <Run #b { src = @no_data }>"
    run = await world.run(body, flaky=flaky, no_data=no_data)
    assert (run.fault["code"], data_of(world, "x")) == ("output-not-data", [3])


async def test_a_call_that_is_cancelled_timed_out_or_cut_off_emits_nothing(world):
    body = "<Timeout #t { timeoutMs = 1000 } [ <Run #a { src = @emit_and_hold }> ]>"
    await world.cancel(await world.run(body, emit_and_hold=emit_and_hold))
    await world.start()
    await world.advance(seconds=1)
    run = await world.start()
    await world.restart()
    assert (len(world.calls), data_of(world, "x")) == (4, [])
    await world.release("t/a")
    assert (run.status, data_of(world, "x")) == ("completed", ["t/a"])


async def test_a_crash_right_after_the_step_s_commit_loses_no_fact(world):
    await world.deploy(EMIT + WAIT, emit=emit)
    await world.crash_when(lambda: stored(world, "ctrlflow.run.step.completed"), world.engine.start("t.Flow"))
    assert data_of(world, "x") == []
    await world.boot()
    assert (len(world.calls), data_of(world, "x")) == (1, ["emit"])


async def test_an_instant_flow_emits_with_its_whole_result(world):
    async def fail_if_told(runtime, input, config):
        return Fault("no", "No") if runtime.services.failing else "fine"

    body = f"{EMIT} <Run #b {{ src = @fail_if_told }}>"
    await world.deploy(body, "t.Quick", root="InstantCtrlFlow", emit=emit, fail_if_told=fail_if_told)
    await world.deploy(QUICK, "t.Outer", root="InstantCtrlFlow")
    await world.deploy(QUICK)
    world.failing = True
    for flow in ("t.Quick", "t.Flow"):
        assert (await world.start(flow)).status == "failed"
    with pytest.raises(Fault):
        await world.engine.call("t.Outer")
    assert data_of(world, "x") == []
    world.failing = False
    for flow in ("t.Quick", "t.Flow"):
        await world.start(flow)
    assert await world.engine.call("t.Outer") == "fine"
    assert data_of(world, "x") == ["emit", "call/emit", "call/emit"]


async def test_a_wrong_fact_or_one_too_many_faults_its_step_for_good(world):
    async def emit_all(runtime, input, config):
        for type, size in input:
            runtime.emit(type, {1} if size is None else "v" * size)
        return input

    world.limits |= {"max_step_facts": 2, "max_value_bytes": 1000}
    step = "<Run #a { src = @emit_all }>"
    await world.deploy(step, emit_all=emit_all)
    await world.deploy(step + step.replace("#a", "#b"), "t.Quick", root="InstantCtrlFlow", emit_all=emit_all)
    for flow, facts, code in [
        ("t.Flow", [("x", 1), ("ctrlflow.run.completed", 1)], "invalid-fact"),
        ("t.Flow", [(5, 1)], "invalid-fact"),
        ("t.Flow", [("x", None)], "invalid-fact"),
        ("t.Flow", [("x", 1)] * 3, "too-many-facts"),
        ("t.Flow", [("x", 499)] * 2, "value-too-large"),
        ("t.Quick", [("x", 1)] * 2, "too-many-facts"),
        ("t.Quick", [("x", 499)], "value-too-large"),
    ]:
        fault = (await world.start(flow, facts)).fault
        assert (fault["code"], fault["retryable"]) == (code, False)
    assert data_of(world, "x") == []
    await world.start(input=[("x", 498)] * 2)
    await world.start("t.Quick", [("x", 498)])
    assert len(data_of(world, "x")) == 4
