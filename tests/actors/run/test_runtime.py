"""What a function is given, and how it is called."""

import asyncio
import threading
from datetime import UTC, datetime

import pytest
from structlog.testing import capture_logs

from ctrlflow import Fault
from tests.support.nats import until

STEP = "<Run #a { src = @step }>"


async def test_it_knows_its_run_its_path_and_when_the_run_began(world):
    seen = []
    await world.deploy(
        f"<Timer #t {{ durationMs = 5 }}> <ForEach #each {{ when = @same }} [ {STEP} ]>",
        step=lambda r, *_: seen.append((r.run_id, r.path, r.attempt, r.run_started_at, r.services)),
    )
    await world.start(input=[0], id="order@2")
    await world.advance(hours=1)
    assert seen == [("order@2", "each[0]/a", 1, datetime(2027, 1, 15, 8, tzinfo=UTC), world)]


async def test_attempt_is_that_of_the_nearest_retry(world):
    attempts = []

    async def step(runtime, input, config):
        attempts.append(runtime.attempt)
        raise OSError

    await world.run(
        f"<Retry #o {{ maxAttempts = 2 }} [ <Retry #i {{ maxAttempts = 3 }} [ {STEP} ]> ]>", step=step
    )
    assert attempts == [1, 2, 3, 1, 2, 3]


async def test_the_idempotency_key_is_the_same_after_a_crash_and_in_each_attempt(world):
    keys = []

    async def step(runtime, input, config):
        keys.append(runtime.idempotency_key)
        return await world.hold(runtime)

    await world.run(f"<Retry #r {{ maxAttempts = 2 }} [ {STEP} ]>", step=step)
    await world.restart()
    await world.release("r@1/a", Fault("busy", "Try again"))
    assert (len(keys), len(set(keys))) == (3, 1)


async def test_the_idempotency_key_differs_for_every_other_occurrence_and_run(world):
    keys = []

    async def step(runtime, input, config):
        keys.append(runtime.idempotency_key)
        return False

    await world.deploy(STEP, "t.Quick", root="InstantCtrlFlow", step=step)
    await world.deploy(STEP, "t.Child", step=step)
    await world.deploy(
        f"""<ForEach #each {{ when = @same }} [
          <Until #u {{ when = @step maxIterations = 2 onExhausted = "complete" }} [
            {STEP}
            <CallFlow #quick {{ flow = "instant-ctrl-flow://t.Quick" }}>
            <CallFlow #child {{ flow = "work-ctrl-flow://t.Child" }}>
          ]>
        ]>""",
        step=step,
    )
    for _ in range(2):
        await world.start(input=["same", "same"])
    assert len(keys) == len(set(keys)) == 2 * 2 * (3 + 2 * 3)


async def test_log_lines_carry_the_run_and_the_path(world):
    with capture_logs() as lines:
        run = await world.run(STEP, step=lambda runtime, *_: runtime.log.warning("Packed", boxes=2))
    assert {"event": "Packed", "boxes": 2, "run": run.id, "path": "a", "log_level": "warning"} in lines


@pytest.mark.parametrize("root", ["WorkCtrlFlow", "InstantCtrlFlow"])
async def test_a_plain_function_blocks_no_other_run_and_can_poll_for_its_cancellation(world, root):
    runtimes, done = [], threading.Event()

    def step(runtime, input, config):
        runtimes.append(runtime)
        done.wait(60)

    await world.deploy(STEP, root=root, step=step)
    await world.deploy(STEP, "t.Other", step=lambda *_: "unhindered")
    blocked = await world.engine.start("t.Flow")
    await until(lambda: runtimes)
    other = await world.engine.start("t.Other")
    assert ((await world.engine.result(other.id)).output, runtimes[0].cancelled) == ("unhindered", False)
    assert (await world.engine.cancel(blocked.id)).status == "cancelled"
    await until(lambda: runtimes[0].cancelled)
    done.set()


@pytest.mark.parametrize("root", ["WorkCtrlFlow", "InstantCtrlFlow"])
async def test_code_that_changes_its_input_or_config_affects_nobody_else(world, root):
    async def vandal(runtime, input, config):
        found = [list(input["list"]), list(config["list"])]
        input["list"].append("changed")
        config["list"].append("changed")
        return found if runtime.attempt == 2 else Fault("again", "Once more")

    async def asks(runtime, input, config):
        input.clear()
        return True

    step = "<Run #a { src = @vandal config = { list = [2] } }>"
    body = f"<Require #ask {{ when = @asks }}> <Retry #r {{ maxAttempts = 2 }} [ {step} ]>"
    run = await world.run(body, {"list": [1]}, root=root, vandal=vandal, asks=asks)
    assert run.output == (await world.start(input={"list": [1]})).output == [[1], [2]]


async def test_changing_a_result_after_returning_it_changes_nothing(world):
    result = [1]
    run = await world.run(STEP + "<Timer #t { durationMs = 1 }>", step=lambda *_: result)
    result.append(2)
    await world.advance(ms=1)
    assert run.output == [1]


async def async_effect(runtime, input, config):
    return [runtime.path, input, config]


def plain_effect(runtime, input, config):
    return [runtime.path, input, config]


async def async_step(runtime, input, config):
    return await runtime.call_effect("echo", input, {"c": 1})


def plain_step(runtime, input, config):
    return runtime.call_effect("echo", input, {"c": 1})


@pytest.mark.parametrize("effect", [async_effect, plain_effect])
@pytest.mark.parametrize("step", [async_step, plain_step])
async def test_either_kind_of_function_calls_either_kind_of_effect(world, step, effect):
    world.effects = {"echo": effect}
    assert (await world.run(STEP, "in", step=step)).output == ["a", "in", {"c": 1}]


@pytest.mark.parametrize("step", [async_step, plain_step])
async def test_an_effects_fault_is_the_steps(world, step):
    def refuse(runtime, input, config):
        raise Fault("depot-closed", "No depot is open", retryable=False)

    world.effects = {"echo": refuse}
    assert (await world.run(STEP, step=step)).fault["code"] == "depot-closed"


@pytest.mark.parametrize("step", [async_step, plain_step])
async def test_cancelling_a_step_cancels_the_effect_that_it_waits_for(world, step):
    async def slow(runtime, input, config):
        await world.hold(runtime)

    world.effects = {"echo": slow}
    await world.deploy(STEP, step=step)
    run = await world.engine.start("t.Flow")
    await until(lambda: world.held)
    await world.cancel(run)
    await until(lambda: world.interrupted)


async def test_plain_effects_that_block_do_not_queue_behind_a_few_threads(world):
    together = threading.Barrier(50, timeout=20)
    world.effects = {"echo": lambda *_: together.wait()}
    body = f"<ForEach #each {{ when = @same concurrency = 50 }} [ {STEP} ]>"
    assert sorted((await world.run(body, [0] * 50, step=async_step)).output) == list(range(50))


@pytest.mark.parametrize("root", ["WorkCtrlFlow", "InstantCtrlFlow"])
@pytest.mark.parametrize("around", ["{}", "<Timeout #t {{ timeoutMs = 5 }} [ {} ]>"])
async def test_a_step_whose_task_other_code_cancels_is_a_fault_and_not_a_run_that_hangs(world, root, around):
    async def step(runtime, input, config):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    await world.deploy(around.format(STEP), root=root, step=step)
    run = await world.engine.start("t.Flow")
    assert (await world.engine.result(run.id, timeout=20)).fault["code"] == "code-error"


@pytest.mark.parametrize("root", ["WorkCtrlFlow", "InstantCtrlFlow"])
async def test_a_step_may_recover_from_a_task_group_that_failed(world, root):
    async def step(runtime, input, config):
        async def fail():
            raise OSError

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(fail())
        except* OSError:
            input += 1
        return input

    assert (await world.run(STEP + "<Run #b { src = @step }>", 0, root=root, step=step)).output == 2
