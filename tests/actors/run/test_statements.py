"""The statements that go one way at a time: Run, If, Require, Until, Timer and Return."""

import pytest

WAIT = '<ExternalJob #wait { signalKind = "k" signalKey = "go" }>'


async def test_each_output_is_the_next_input_and_the_last_is_the_flows(world):
    run = await world.run("<Run #a { src = @add_one }> <Run #b { src = @add_one }>", 1)
    assert (run.status, run.output) == ("completed", 3)
    assert [(call.path, call.input) for call in world.calls] == [("a", 1), ("b", 2)]
    assert world.leftovers() == []


async def test_the_input_is_an_empty_object_by_default_and_an_empty_flow_returns_it(world):
    assert (await world.run("")).output == {}
    assert (await world.start(input=None)).output is None


async def test_run_gives_its_function_the_config(world):
    run = await world.run('<Run #a { src = @give config = { value = ["北" 12345678901234567890] } }>')
    assert run.output == ["北", 12345678901234567890]


async def test_a_business_no_is_data_that_neither_retry_nor_fallback_sees(world):
    run = await world.run(
        """<Fallback #f [
          <Strategy #first [ <Retry #r { maxAttempts = 3 } [ <Run #a { src = @same }> ]> ]>
          <Strategy #second [ <Run #b { src = @same }> ]>
        ]>""",
        {"outcome": "refused"},
    )
    assert (run.output, run.paths) == ({"outcome": "refused"}, ["f/first/r@1/a"])


async def test_a_committed_step_never_runs_again_and_one_cut_off_does(world):
    run = await world.run("<Run #a { src = @same }> <Run #b { src = @hold }>")
    assert run.status == "running"
    await world.restart()
    await world.release("b", "done")
    assert (run.output, run.paths) == ("done", ["a", "b", "b"])


def branches(*predicates, otherwise=""):
    arms = "".join(
        f"<Branch #b{n} {{ when = @{when} }} [ <Run #in{n} {{ src = @add_one }}> ]>"
        for n, when in enumerate(predicates)
    )
    return f"<If #if ( <Branches [ {arms} {otherwise} ]> )>"


async def test_if_runs_the_first_true_branch_and_asks_no_later_one(world):
    run = await world.run(branches("no", "yes", "yes"), 1)
    assert (run.output, run.paths) == (2, ["if/b0", "if/b1", "if/b1/in1"])


async def test_if_with_no_match_takes_the_otherwise_or_passes_the_value_through(world):
    otherwise = "<Otherwise [ <Run #else { src = @add_one }> ]>"
    assert (await world.run(branches("no", otherwise=otherwise), 1)).output == 2
    assert (await world.run(branches("no", "no"), 1)).output == 1


async def test_a_predicates_fault_is_the_ifs(world):
    run = await world.run(branches("fail", "yes"))
    assert (run.fault["code"], run.paths) == ("broken", ["if/b0"])


async def test_ifs_decision_outlives_a_crash_in_its_body(world):
    run = await world.run(
        "<If #if ( <Branches [ <Branch #b { when = @yes } [ <Run #a { src = @hold }> ]> ]> )>"
    )
    await world.restart()
    assert run.paths == ["if/b", "if/b/a", "if/b/a"]


async def test_if_decides_anew_for_each_occurrence(world):
    run = await world.run(
        f"<ForEach #each {{ when = @same }} [ {branches('is_odd')} ]>",
        [1, 2, 3],
        is_odd=lambda runtime, input, config: input % 2 == 1,
    )
    assert run.output == [2, 2, 4]


async def test_require_passes_the_value_through_or_faults(world):
    assert (await world.run("<Require #r { when = @yes }>", "kept")).output == "kept"
    run = await world.run("<Require #r { when = @no }> <Run #after { src = @same }>")
    assert (run.fault["code"], run.paths) == ("requirement-failed", ["r"])


def count_to(goal, attributes=""):
    until = f"<Until #u {{ when = @reached config = {{ goal = {goal} }} {attributes} }}"
    return f"{until} [ <Run #a {{ src = @add_one }}> ]>"


async def reached(runtime, input, config):
    return input >= config["goal"]


async def test_until_asks_before_each_round_and_feeds_each_output_back(world):
    run = await world.run(count_to(2), 0, reached=reached)
    assert (run.output, run.paths) == (2, ["u[0]", "u[0]/a", "u[1]", "u[1]/a", "u[2]"])
    assert (await world.start(input=5)).paths == ["u[0]"]


@pytest.mark.parametrize(
    ("goal", "on_exhausted", "output", "fault"),
    [(2, "fail", 2, None), (3, "fail", None, "max-iterations"), (3, "complete", 2, None)],
)
async def test_until_asks_once_more_after_the_last_round(world, goal, on_exhausted, output, fault):
    body = count_to(goal, f'maxIterations = 2 onExhausted = "{on_exhausted}"')
    run = await world.run(body, 0, reached=reached)
    assert (run.output, run.fault and run.fault["code"], run.paths[-1]) == (output, fault, "u[2]")


async def test_a_timer_survives_a_restart_and_passes_the_value_through(world):
    run = await world.run("<Timer #t { durationMs = 60000 }>", "kept")
    assert (run.status, run.waits[0]["deadline"]) == ("waiting", "2027-01-15T08:01:00.000Z")
    await world.advance(seconds=30)
    await world.restart()
    await world.advance(ms=29_999)
    assert run.status == "waiting"
    await world.advance(ms=1)
    assert (run.output, run.ended_at) == ("kept", "2027-01-15T08:01:00.000Z")


async def test_a_timer_of_zero_needs_no_time(world):
    run = await world.run("<Timer #a { durationMs = 0 }> <Timer #b { durationMs = 0 }>", 1)
    assert run.output == 1


@pytest.mark.parametrize(
    ("attributes", "output"),
    [
        ("value = { a = 1 }", {"a": 1}),
        ("value = null", None),
        ("value = false", False),
        ("src = @give config = { value = 7 }", 7),
        ("", "current"),
    ],
)
async def test_return_gives_its_value_its_functions_or_the_current_one(world, attributes, output):
    run = await world.run(f"<Return #r {{ {attributes} }}> <Run #never {{ src = @fail }}>", "current")
    assert (run.status, run.output) == ("completed", output)


async def test_return_ends_the_whole_flow_from_any_depth_and_cancels_all_else(world):
    await world.deploy(WAIT, "t.Child")
    run = await world.run(
        f"""<Timeout #t {{ timeoutMs = 9000 }} [ <Parallel #p ( <Lanes [
          <Lane #busy [ <Run #a {{ src = @hold }}> ]>
          <Lane #calling [ <CallFlow #c {{ flow = "work-ctrl-flow://t.Child" }}> ]>
          <Lane #deep [ <ForEach #each {{ when = @same }} [ {WAIT} <Return #r> ]> ]>
        ]> )> ]> <Run #never {{ src = @fail }}>""",
        [1, 2],
    )
    child = await world.find(run.waits[0]["child"])
    await world.signal(run, "go", "early")
    assert (run.output, child.status, world.interrupted) == ("early", "cancelled", ["t/p/busy/a"])
    assert world.leftovers() == []
