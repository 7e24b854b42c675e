"""What a cancellation leaves behind: claims, slots, steps that go on, displaced faults and undo counts."""

import asyncio
import threading
from datetime import timedelta

import pytest
from structlog.testing import capture_logs

from ctrlflow import Fault
from ctrlflow.actors.run.commands import Ambit, Identity
from ctrlflow.actors.run.keys import idempotency_key
from tests.actors.limit.test_slots import load, set_limit
from tests.actors.run.test_ensure import (
    ROOTS,
    call,
    codes,
    ensure,
    force,
    lanes,
    race,
    step,
    stubborn,
    timeout,
    wait,
)
from tests.support.nats import until

TIMER = "<Timer #timer { durationMs = 1000 }>"
SLOW = '<Run #slow { src = @stubborn limit = "api" }>'


def claim(id):
    return f'<ExternalJob #{id} {{ signalKind = "k" signalKey = "pay" correlate = true }}>'


def caught(body, then=""):
    return f"<Fallback #f [ <Strategy #s1 [ {body} ]> <Strategy #s2 [ {then} ]> ]>"


def retry(body, attempts=2):
    return f"<Retry #r {{ maxAttempts = {attempts} }} [ {body} ]>"


def sites(world):
    return world.sql("SELECT count(*) FROM parts WHERE key LIKE 'undone/%'")[0][0]


@pytest.mark.parametrize(
    "cut",
    [
        race(claim("first"), TIMER),
        caught(timeout(lanes(claim("first"), wait("w")))),
        caught(timeout(lanes(claim("first"), ""))),
        caught(lanes(claim("first"), TIMER + step("x", "fail"))),
    ],
)
async def test_a_key_can_be_claimed_again_straight_after_its_fork_was_cut(world, cut):
    run = await world.run(cut + claim("second"))
    await world.advance(seconds=1)
    assert run.waiting_at == ["second"]
    await world.engine.correlate("k", "pay", 7)
    await world.settle()
    assert run.output == 7


@pytest.mark.parametrize("until_it", ["ends", "has had its grace", "is forced", "dies with its worker"])
@pytest.mark.parametrize(
    ("body", "grace_ms", "ends"),
    [
        (timeout(SLOW), 30_000, True),
        (race(SLOW, TIMER) + wait("w"), 30_000, False),
        (timeout(ensure("e", SLOW, attributes="graceMs = 5000")), 5000, True),
    ],
)
async def test_a_cancelled_step_keeps_its_slot(world, body, grace_ms, ends, until_it):
    await set_limit(world, concurrency=1)
    await world.deploy('<Run #next { src = @same limit = "api" }>', "t.Next")
    first, second = await world.run(body, stubborn=stubborn), await world.start("t.Next")
    await world.advance(seconds=1)
    await world.advance(ms=grace_ms - 1)
    assert (first.ended, second.paths, await load(world)) == (False, [], (1, 1))
    if until_it == "ends":
        await world.release(world.held[0])
    elif until_it == "has had its grace":
        await world.advance(ms=1)
    elif until_it == "is forced":
        await force(world, first)
    else:
        await world.restart()
    assert (second.status, await load(world)) == ("completed", (0, 0))
    assert first.ended == (ends or until_it == "is forced")
    assert world.sql("SELECT key FROM parts WHERE key LIKE 'slot/%'") == []
    while world.held:
        await world.release(world.held[0])


async def test_attempts_that_time_out_do_not_pile_threads_up_past_the_limit(world):
    go = threading.Event()
    await set_limit(world, concurrency=1)
    await world.deploy(retry(timeout('<Run #x { src = @slow limit = "api" }>')), slow=lambda *_: go.wait(60))
    run = await world.engine.start("t.Flow")
    await until(lambda: world.calls)
    world.clock.advance(1000)
    async with asyncio.timeout(60):
        while await load(world) != (1, 1):
            await asyncio.sleep(0.001)
    assert len(world.calls) == 1
    go.set()
    assert ((await world.find(run.id)).status, len(world.calls)) == ("completed", 2)


@pytest.mark.parametrize("outlives", [False, True])
@pytest.mark.parametrize(
    ("where", "path"), [("here", "e/t/a"), ("work", "e/t/call/a"), ("instant", "e/t/call")]
)
async def test_a_step_that_outlives_its_grace_is_named(world, where, path, outlives):
    slow = step("a", "stubborn")
    if where != "here":
        await world.deploy(slow, "t.Called", root=ROOTS[where == "instant"], stubborn=stubborn)
        slow = call("t.Called", where)
    await world.deploy(ensure("e", timeout(slow), attributes="graceMs = 5000"), stubborn=stubborn)
    id = (await world.engine.start("t.Flow")).id
    await until(lambda: world.held)
    world.clock.advance(1000)
    await until(lambda: world.interrupted and world.held)
    run = await world.find(id)
    with capture_logs() as logs:
        await (world.advance(seconds=5) if outlives else world.release(world.held[0]))
    [started] = await run.events("handler.started")
    assert (path in started["stillRunning"]) if outlives else ("stillRunning" not in started)
    assert any("after its grace" in line["event"] for line in logs) == outlives
    while world.held:
        await world.release(world.held[0])


UNDOING = ensure("e", step("ship", "fail"), on_fault=wait("undone"))
FORK_UNDOING = lanes(ensure("e", wait("work"), on_cancel=wait("undone")), step("ship", "fail"))


@pytest.mark.parametrize("in_child", [False, True])
@pytest.mark.parametrize("by", ["deadline", "cancel"])
@pytest.mark.parametrize(("body", "path"), [(UNDOING, "e/ship"), (FORK_UNDOING, "p/b/ship")])
async def test_a_displaced_fault_is_kept_as_a_cause(world, body, path, by, in_child):
    await world.deploy(body, "t.Child")
    run = await world.run(timeout(call("t.Child") if in_child else body))
    holder = await world.find(run.waits[0]["child"]) if in_child else run
    await (world.cancel(run) if by == "cancel" else world.advance(seconds=1))
    await world.restart()
    await world.signal(holder, "undone")
    ending = (await run.events("cancelled"))[0] if by == "cancel" else run.fault
    assert codes(ending["causes"]) == [("broken", path if in_child else f"t/{path}")]
    assert (ending["causes"][0]["displaced"], ending.get("code", "timeout")) == (True, "timeout")


@pytest.mark.parametrize("forced", [False, True])
async def test_a_cancellation_that_takes_a_restarts_place_is_announced_and_says_if_it_was_forced(
    world, forced
):
    run = await world.run(
        lanes(ensure("e", wait("w"), on_cancel=wait("undone")), wait("go") + "<Restart #r>")
    )
    await world.signal(run, "go")
    await world.cancel(run, "Enough")
    await world.cancel(run, "Again")
    assert await run.events("cancelling") == [{"reason": "Enough"}]
    await (force(world, run) if forced else world.signal(run, "undone"))
    assert await run.events("cancelled") == [
        {"flow": "t.Flow", "reason": "Enough"} | ({"forced": True} if forced else {})
    ]


@pytest.mark.parametrize(
    "body",
    [
        caught(retry(ensure("e", step("x", "fail")))),
        caught(timeout(retry(ensure("e", wait("w"))))),
        race(retry(ensure("e", wait("w"))), TIMER),
    ],
)
async def test_a_retry_that_is_given_up_leaves_no_counts(world, body):
    run = await world.run(body + wait("end"))
    await world.advance(seconds=1)
    assert (run.waiting_at, sites(world)) == (["end"], 0)


async def test_a_child_that_restarts_under_a_retry_keeps_few_counts_and_uses_no_undone_key_again(world):
    keys = []

    async def charge(runtime, input, config):
        keys.append(runtime.idempotency_key)
        return Fault("declined", "No")

    async def more(runtime, input, config):
        return input < 30

    rounds = step("count", "add_one") + "<Require #more { when = @more }> <Restart #again>"
    await world.deploy(caught(ensure("e", step("x", "charge"))) + rounds, "t.Child", charge=charge, more=more)
    await world.run(retry(call("t.Child")), 0)
    assert len(set(keys)) == len(keys) == 60
    assert sites(world) == 2 * 21 + 1  # both children failed, and so keep theirs


def test_the_form_of_a_key_is_for_good():
    key = idempotency_key(Identity("id", "uid", 0), Ambit(times_undone=(2, 0)), "r@3/e/x")
    assert key == "a31eca068d253c0834b71a358aa0df58"


@pytest.mark.parametrize(("given", "remedy"), [("2", "float(header)"), (timedelta(2), "total_seconds()")])
@pytest.mark.parametrize("set_later", [False, True])
async def test_a_retry_after_that_is_no_number_names_the_fault_and_the_remedy(
    world, given, remedy, set_later
):
    async def busy(runtime, input, config):
        fault = Fault("busy", "Later", retry_after_ms=None if set_later else given)
        fault.retry_after_ms = given
        return fault

    message = (await world.run(step("x", "busy"), busy=busy)).fault["message"]
    assert f"retry_after_ms of the Fault 'busy' is the {type(given).__name__} " in message
    assert remedy in message
