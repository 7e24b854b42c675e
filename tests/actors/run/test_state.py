import pytest

from ctrlflow import Fault

STATE = """<StateDef #s { count = "number" log = "array" note = "string?" }>
<StateSeed #s { count = 0 log = [1] }>"""
READ = "<Run #read { src = @read }>"
WRITE = "<Run #a { src = @write config = { count = 1 } }>"


async def read(runtime, input, config):
    return dict(runtime.state)


async def write(runtime, input, config):
    """Writes its config, and ends when it is released."""
    runtime.state["log"]  # reading a field is no write
    runtime.state.update(config)
    return await runtime.services.hold(runtime)


async def start(world, body, **functions):
    return await world.run(body, children=STATE, read=read, write=write, **functions)


def lanes(x, y):
    return f"""<Parallel #p ( <Lanes [
      <Lane #x [ <Run #a {{ src = @write config = {{ {x} }} }}> ]>
      <Lane #y [ <Run #b {{ src = @write config = {{ {y} }} }}> ]>
    ]> )>"""


async def test_each_run_starts_from_the_seed_with_other_fields_unset(world):
    def append(runtime, input, config):
        runtime.state["log"].append(2)

    first = await start(world, "<Run #a { src = @append }>" + READ, append=append)
    assert first.output == (await world.start()).output == {"count": 0, "log": [1, 2]}


async def test_writes_commit_with_the_result_and_survive_a_restart(world):
    async def increment(runtime, input, config):
        runtime.state["count"] += 1
        await world.hold(runtime)

    run = await start(
        world, "<Run #a { src = @increment }> <Timer #t { durationMs = 1 }>" + READ, increment=increment
    )
    await world.restart()
    await world.release("a")
    await world.restart()
    await world.advance(ms=1)
    assert run.output["count"] == 1


@pytest.mark.parametrize("ending", [Fault("broken", "It broke"), {"not data"}, "timeout"])
async def test_writes_vanish_if_the_step_faults_or_is_cancelled(world, ending):
    run = await start(
        world,
        f"""<Fallback #f [
          <Strategy #one [ <Timeout #t {{ timeoutMs = 1 }} [ {WRITE} ]> ]> <Strategy #two [ {READ} ]>
        ]>""",
    )
    await (world.advance(ms=1) if ending == "timeout" else world.release("f/one/t/a", ending))
    assert run.output["count"] == 0


async def test_the_writes_of_a_step_that_completed_outlive_a_later_fault(world):
    run = await start(
        world,
        f"""<Fallback #f [
          <Strategy #one [ {WRITE} <Run #b {{ src = @fail }}> ]> <Strategy #two [ {READ} ]>
        ]>""",
    )
    await world.release("f/one/a")
    assert run.output["count"] == 1


async def test_lanes_that_write_different_fields_keep_both(world):
    run = await start(world, lanes("log = [2]", 'note = "hi"') + READ)
    await world.release("p/x/a")
    await world.release("p/y/b")
    assert run.output == {"count": 0, "log": [2], "note": "hi"}


async def test_on_one_field_the_later_commit_wins_even_with_the_value_that_it_began_with(world):
    run = await start(world, lanes("count = 0", "count = 2") + READ)
    await world.release("p/y/b")
    await world.release("p/x/a")
    assert run.output["count"] == 0


async def test_an_optional_field_can_be_unset_again(world):
    run = await start(
        world,
        "<Run #a { src = @put }> <Run #b { src = @pop }> <Timer #t { durationMs = 1 }>" + READ,
        put=lambda runtime, *_: runtime.state.update(note="hi"),
        pop=lambda runtime, *_: runtime.state.pop("note"),
    )
    await world.restart()
    await world.advance(ms=1)
    assert run.output == {"count": 0, "log": [1]}


async def test_a_change_in_place_counts_even_if_python_holds_the_values_equal(world):
    def flip(runtime, input, config):
        runtime.state["log"][0] = True

    assert (await start(world, "<Run #a { src = @flip }>" + READ, flip=flip)).output["log"][0] is True


@pytest.mark.parametrize(
    "misuse",
    [
        lambda state: state.update(unknown=1),
        lambda state: state.update(count="1"),
        lambda state: state.update(count=True),
        lambda state: state.update(count=None),
        lambda state: state.update(count=float("nan")),
        lambda state: state.pop("count"),
        lambda state: state["log"].append({1}),
    ],
)
async def test_state_is_checked_against_its_def(world, misuse):
    run = await start(world, "<Run #a { src = @step }>", step=lambda runtime, *_: misuse(runtime.state))
    assert (run.fault["code"], run.fault["retryable"]) == ("invalid-state", False)
