"""Steps of many runs under one limit."""

import pytest

from ctrlflow import Fault
from tests.support.nats import refusal

HOLD = '<Run #work { src = @hold limit = "api" }>'
BATCH = '<ForEach #each { when = @same concurrency = 100 } [ <Run #call { src = @same limit = "api" }> ]>'


async def load(world):
    [limit] = [limit async for limit in world.engine.limits()]
    return limit["inUse"], limit["queued"]


async def set_limit(world, **setting):
    await world.boot()
    await world.engine.set_limit("api", **setting)
    await world.settle()


def started(world, function="hold"):
    return [call.run for call in world.calls if call.function == function]


@pytest.mark.parametrize("ending", ["result", "cancel", "force", "fault", "timeout", "death"])
async def test_however_a_holder_ends_the_next_in_line_starts(world, ending):
    await set_limit(world, concurrency=1)
    await world.deploy(f"<Timeout #patience {{ timeoutMs = 5000 }} [ {HOLD} ]>", "t.Hurried")
    await world.deploy(HOLD)
    a, b = await world.start("t.Hurried", id="a"), await world.start(id="b")
    assert (started(world), await load(world)) == (["a"], (1, 1))
    assert [(wait["kind"], wait["limit"]) for wait in b.waits] == [("limit", "api")]

    if ending == "result":
        await world.release("patience/work")
    elif ending in ("cancel", "force"):
        await world.engine.cancel("a", force=ending == "force")
    elif ending == "fault":
        await world.release("patience/work", Fault("broken", "It broke"))
    elif ending == "timeout":
        await world.advance(seconds=5)
    else:
        await world.restart()  # a gives its slot back, and queues for another
    await world.settle()
    assert started(world) == ["a", "b"]
    assert (len(world.held), await load(world)) == (1, (1, int(ending == "death")))
    while world.held:
        await world.release(world.held[0])
    assert (a.ended, b.status, await load(world)) == (True, "completed", (0, 0))


async def test_the_queue_keeps_its_order_through_restarts_and_departures(world):
    await set_limit(world, rate="1/min")
    await world.deploy('<Run #work { src = @same limit = "api" }>')
    runs = [await world.start(id=f"r{n}") for n in range(12)]
    await world.cancel(runs.pop(3))
    await world.restart()
    for _ in range(10):
        await world.advance(seconds=59)
        await world.advance(seconds=1)
    assert [(call.run, call.at) for call in world.calls] == [
        (run.id, 60_000 * n) for n, run in enumerate(runs)
    ]


async def test_a_change_takes_effect_at_once(world):
    await set_limit(world, concurrency=1)
    await world.deploy(HOLD)
    for _ in range(5):
        await world.start()
    await set_limit(world, concurrency=3)
    assert await load(world) == (3, 2)
    await set_limit(world, concurrency=1)
    await world.release("work")
    assert await load(world) == (2, 2)
    await set_limit(world)
    assert await load(world) == (4, 0)


async def test_a_lower_rate_counts_the_grants_already_made(world):
    await set_limit(world, rate="5/min")
    await world.run(BATCH, list(range(8)))
    await world.advance(seconds=1)
    await set_limit(world, rate="2/min")
    await world.advance(seconds=59)
    assert await load(world) == (0, 3)
    await world.advance(seconds=1)
    await world.advance(seconds=1)
    assert await load(world) == (0, 1)


async def test_a_limit_that_nobody_has_set_gives_the_command_that_would(world):
    run = await world.run('<Run #work { src = @same limit = "my api" }>')
    assert run.fault["code"] == "limit-not-found"
    assert "`ctrlflow limit set 'my api' --rate" in run.fault["message"]
    assert [limit async for limit in world.engine.limits()] == []


async def test_the_queue_has_a_bound(world):
    world.limits["max_queued_steps"] = 2
    await set_limit(world, concurrency=1)
    await world.deploy(HOLD)
    runs = [await world.start() for _ in range(4)]
    assert [run.fault and run.fault["code"] for run in runs] == [None, None, None, "limit-queue-full"]
    assert await load(world) == (1, 2)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("", {}),
        ("a\nb", {}),
        ("x" * 201, {}),
        ("api", {"rate": "10"}),
        ("api", {"rate": 10}),
        ("api", {"concurrency": 0}),
        ("api", {"concurrency": 1.5}),
    ],
)
async def test_a_bad_setting_is_refused(world, name, setting):
    await world.boot()
    assert (await refusal(world.engine.set_limit(name, **setting))).code == "invalid-request"
