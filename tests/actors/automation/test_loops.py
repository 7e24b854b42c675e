"""Automations that set each other off stop at a limit, by whatever way their chain leads."""

import pytest

from tests.actors.automation.bindings import (
    NOTE,
    automation,
    bind,
    bind_all,
    check,
    data_of,
    firings,
    outcomes,
    retry,
    run_ids,
    start,
    stored,
    tell,
)

EMIT = "<Run #emit { src = @emit }>"
AGAIN = '<EmitFact { type = "x" }>'
GO = 'signalKind = "k" signalKey = "go"'


async def emit(runtime, input, config):
    runtime.emit("x")


def stopped_after(count):
    return ["fired"] * count + ["chain-too-long"]


async def test_a_flow_that_emits_the_fact_that_starts_it_stops_at_depth_16(world):
    await world.deploy(EMIT, emit=emit)
    await bind_all(world, automation("x", start()), automation("y", name="t.Unrelated"))
    await world.engine.publish("x")
    await tell(world, "y", "during")
    await tell(world, "y", "after")
    assert (await outcomes(world), len(await run_ids(world))) == (stopped_after(16), 16)
    assert [fact["depth"] for fact in stored(world, "x")] == list(range(17))
    reason = (await firings(world))[-1]["message"]
    assert "16 firings in a row" in reason
    assert "CTRLFLOW_MAX_CAUSAL_DEPTH" in reason
    assert data_of(world) == ["during", "after"]


async def test_two_flows_that_start_on_each_other_s_success_stop(world):
    for name in ("t.Ping", "t.Pong"):
        await world.deploy("<Run #a { src = @same }>", name)
    await bind_all(
        world,
        *(
            automation("ctrlflow.run.completed", start(flow=to), check("data/flow", f'equals = "{of}"'), name)
            for name, of, to in [("t.A", "t.Pong", "t.Ping"), ("t.B", "t.Ping", "t.Pong")]
        ),
    )
    await world.start("t.Ping")
    [stopped] = await firings(world, "t.B", "failed")
    assert (stopped["code"], len(await run_ids(world))) == ("chain-too-long", 17)


async def test_an_outside_message_a_tick_and_a_retry_each_begin_a_new_chain(world):
    world.limits["max_causal_depth"] = 2
    await bind_all(world, automation("x", AGAIN), automation("everyMs = 1000", AGAIN, name="t.Timed"))
    await tell(world, "x")
    await retry(world)
    await world.publish("fact", "x", {**stored(world, "x")[-1], "source": "/relay"})
    await world.advance(seconds=1)
    assert [fact["depth"] for fact in stored(world, "x")] == [0, 1, 2, 1, 2, 0, 1, 2, 1, 2]


@pytest.mark.parametrize(("run", "correlate"), [('run = "r"', ""), ("", "correlate = true")])
async def test_a_loop_through_one_run_s_signals_stops_and_an_outside_signal_goes_on(world, run, correlate):
    world.limits["max_causal_depth"] = 3
    await world.deploy(f"<ExternalJob #job {{ {GO} {correlate} }}> {EMIT} <Restart #again>", emit=emit)
    await bind(world, "x", f"<Signal {{ {run} {GO} }}>")
    await world.start(id="r")
    for _ in range(2):
        await (world.engine.correlate("k", "go") if correlate else world.engine.signal("r", "k", "go"))
        await world.settle()
    assert await outcomes(world) == stopped_after(3) * 2


@pytest.mark.parametrize("root", ["Work", "Instant"])
async def test_a_loop_through_a_timer_and_a_called_flow_stops_across_restarts(world, root):
    world.limits["max_causal_depth"] = 2
    await world.deploy(EMIT, "t.Child", root=f"{root}CtrlFlow", emit=emit)
    call = f'<CallFlow #call {{ flow = "{root.lower()}-ctrl-flow://t.Child" }}>'
    await world.deploy("<Timer #pause { durationMs = 1000 }>" + call)
    await bind(world, "x", start())
    await tell(world, "x")
    for _ in range(2):
        await world.restart()
        await world.advance(seconds=1)
    assert await outcomes(world) == stopped_after(2)


async def test_a_loop_through_a_child_s_reply_or_a_cancellation_s_handler_stops(world):
    world.limits["max_causal_depth"] = 3
    await world.deploy(f"<ExternalJob #job {{ {GO} correlate = true }}>", "t.Child")
    await world.deploy(
        f'<CallFlow #c {{ flow = "work-ctrl-flow://t.Child" }}> {EMIT} <Restart #r>', emit=emit
    )
    await world.deploy('<ExternalJob #job { signalKind = "k" signalKey = "never" }>', "t.Idle")
    idle = check("data/flow", 'equals = "t.Idle"')
    await bind_all(
        world,
        automation("x", f"<Signal {{ {GO} }}>"),
        automation("ctrlflow.run.started", '<Cancel { run = "fact://subject" }>', idle, "t.Ender"),
        automation("ctrlflow.run.cancelled", start(flow="t.Idle"), idle, "t.Starter"),
    )
    await world.start()
    await tell(world, "x")
    await world.start("t.Idle")
    assert await outcomes(world) == stopped_after(3)
    assert await outcomes(world, "t.Starter") == stopped_after(1)


@pytest.mark.parametrize("run", ['run = "nobody"', ""])
async def test_a_loop_through_dead_letters_stops(world, run):
    world.limits["max_causal_depth"] = 3
    await bind(world, "ctrlflow.message.rejected", f"<Signal {{ {run} {GO} }}>")
    await world.publish("start", "r", b"{")
    for _ in range(5):
        await world.advance(hours=25)
    assert (await outcomes(world), len(await world.dead_letters())) == (stopped_after(3), 4)


async def test_no_binding_hears_itself_or_a_skip_or_the_end_of_a_chain(world):
    world.limits["max_causal_depth"] = 2
    await bind(world, "x", AGAIN, check("data", "equals = null"), "t.Loop")
    await bind(world, "ctrlflow.automation.>", '<EmitFact { type = "noted" data = "fact://data/status" }>')
    await tell(world, "x", "skipped")
    await tell(world, "x")
    assert await outcomes(world, "t.Loop") == ["condition-false", *stopped_after(2)]
    assert [each["cause"]["type"] for each in await firings(world)] == ["ctrlflow.automation.fired"] * 2


@pytest.mark.parametrize("way", ["emitting", "refused", "failing", "paused"])
async def test_a_loop_that_branches_stops_long_before_it_is_too_deep(world, way):
    world.limits |= {"max_chain_firings": 5, "max_causal_depth": 9}
    on, then = {
        "emitting": ("x", AGAIN),
        "refused": ("ctrlflow.automation.failed", '<Cancel { run = "nobody" }>'),
        "failing": ("ctrlflow.automation.failed", '<Cancel { run = "fact://data/typo" }>'),
        "paused": ("ctrlflow.automation.missed", NOTE),
    }[way]
    names = ["t.A", "t.B", *["t.C"] * (way != "emitting")]  # each Fact is heard by two
    first = automation("y", AGAIN if way == "emitting" else then, name="t.First")
    await bind_all(world, first, *(automation(on, then, name=name) for name in names))
    for name in [*names, "t.First"] * (way == "paused"):
        await world.engine.pause_automation(name)
    await tell(world, "y")
    # Those before depth 4 are not counted. Of each that is, two more hear.
    counts = [len(await firings(world, name)) for name in names]
    assert 5 * len(names) < sum(counts) <= len(names) * (1 + 2 + 4 + 8 + 2 * 5)
    if way in ("emitting", "refused"):
        assert "CTRLFLOW_MAX_CHAIN_FIRINGS" in (await firings(world, status="failed"))[-1]["message"]


async def test_a_chain_that_is_only_wide_is_not_stopped(world):
    async def emit_many(runtime, input, config):
        for n in range(20):
            runtime.emit("item", n)

    world.limits["max_chain_firings"] = 5
    await world.deploy(EMIT, emit=emit_many)
    await bind_all(world, automation("x", start()), automation("item", name="t.B"))
    await tell(world, "x")
    assert data_of(world) == list(range(20))
