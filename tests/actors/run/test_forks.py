"""The statements that go several ways at once: ForEach, Parallel and Race."""

import pytest

from ctrlflow import Fault

WAIT = '<ExternalJob #wait { signalKind = "k" signalKey = "go" }>'
HOLD = "<Run #a { src = @hold }>"
BROKEN = Fault("broken", "It broke")


def for_each(body, attributes=""):
    return f"<ForEach #each {{ when = @same {attributes} }} [ {body} ]>"


def parallel(**lanes):
    return (
        f"<Parallel #p ( <Lanes [ {' '.join(f'<Lane #{id} [ {body} ]>' for id, body in lanes.items())} ]> )>"
    )


def race(mode, **candidates):
    arms = " ".join(f"<Candidate #{id} [ {body} ]>" for id, body in candidates.items())
    return f'<Race #race {{ mode = "{mode}" }} ( <Candidates [ {arms} ]> )>'


def holding(*ids):
    return {id: f"<Run #{id}1 {{ src = @hold }}>" for id in ids}


async def test_for_each_takes_one_item_at_a_time_by_default(world):
    run = await world.run(for_each(HOLD), ["x", "y"])
    assert world.held == ["each[0]/a"]
    await world.release("each[0]/a", 1)
    await world.release("each[1]/a", 2)
    assert (run.output, [call.input for call in world.calls[1:]]) == ([1, 2], ["x", "y"])


async def test_outputs_are_in_item_order_whatever_order_they_end_in_and_across_a_crash(world):
    run = await world.run(for_each(HOLD, "concurrency = 2"), [0, 0, 0])
    await world.release("each[1]/a", "second")
    await world.restart()
    assert world.held == ["each[0]/a", "each[2]/a"]
    await world.release("each[2]/a", "third")
    await world.release("each[0]/a", "first")
    assert (run.output, run.paths.count("each")) == (["first", "second", "third"], 1)
    assert world.leftovers() == []


async def test_no_items_give_an_empty_array_and_no_body_gives_the_items(world):
    assert (await world.run(for_each(HOLD), [])).output == []
    assert (await world.run(for_each(""), [None, [1], {"a": "],"}])).output == [None, [1], {"a": "],"}]


async def test_a_waiting_item_keeps_its_slot(world):
    run = await world.run(for_each(WAIT, "concurrency = 2"), [0, 0, 0])
    assert run.waiting_at == ["each[0]/wait", "each[1]/wait"]
    await world.signal(run, "go")
    assert run.waiting_at == ["each[1]/wait", "each[2]/wait"]


async def test_an_items_fault_starts_no_more_items_cancels_the_running_ones_and_propagates(world):
    run = await world.run(for_each(HOLD, "concurrency = 2"), [0, 0, 0])
    await world.release("each[1]/a", BROKEN)
    assert (run.fault["path"], world.interrupted) == ("each[1]/a", ["each[0]/a"])
    assert "each[2]/a" not in run.paths


async def test_max_items_allows_that_many_and_starts_none_of_more(world):
    assert (await world.run(for_each("<Run #a { src = @same }>", "maxItems = 2"), [1, 2])).output == [1, 2]
    run = await world.start(input=[1, 2, 3])
    assert (run.fault["code"], run.paths) == ("too-many-items", ["each"])


async def test_for_eaches_nest(world):
    inner = "<ForEach #row { when = @same concurrency = 2 } [ <Run #a { src = @add_one }> ]>"
    run = await world.run(for_each(inner, "concurrency = 2"), [[1, 2, 3], [], [4]])
    assert run.output == [[2, 3, 4], [], [5]]
    assert "each[2]/row[0]/a" in run.paths


async def test_every_lane_gets_the_input_and_the_output_is_by_lane_id(world):
    run = await world.run(parallel(x=HOLD, y="<Run #b { src = @add_one }>", z=""), 1)
    await world.restart()
    await world.release("p/x/a", "late")
    assert list(run.output.items()) == [("x", "late"), ("y", 2), ("z", 1)]
    assert run.paths.count("p/y/b") == 1


async def test_a_lanes_fault_cancels_the_others_and_propagates(world):
    run = await world.run(parallel(**holding("x", "y"), z=WAIT))
    await world.release("p/y/y1", BROKEN)
    assert (run.fault["path"], world.interrupted, run.waits) == ("p/y/y1", ["p/x/x1"], [])
    assert world.leftovers() == []


async def test_a_retry_round_a_parallel_runs_every_lane_again_with_new_waits(world):
    run = await world.run(f"<Retry #r {{ maxAttempts = 2 }} [ {parallel(x=HOLD, y=WAIT)} ]>")
    first = run.waits[0]["resumeToken"]
    await world.release("r@1/p/x/a", BROKEN)
    assert (world.held, run.waiting_at) == (["r@2/p/x/a"], ["r@2/p/y/wait"])
    assert run.waits[0]["resumeToken"] != first


async def test_a_fault_that_a_lane_deals_with_disturbs_no_other(world):
    run = await world.run(parallel(x=f"<Retry #r {{ maxAttempts = 2 }} [ {HOLD} ]>", **holding("y")))
    await world.release("p/x/r@1/a", BROKEN)
    await world.release("p/x/r@2/a", 1)
    await world.release("p/y/y1", 2)
    assert (run.output, world.interrupted) == ({"x": 1, "y": 2}, [])


@pytest.mark.parametrize("mode", ["first-success", "first-completed"])
async def test_losers_are_cancelled_before_anything_follows_the_race(world, mode):
    run = await world.run(race(mode, **holding("x", "y"), z=WAIT) + "<Run #next { src = @same }>")
    await world.release("race/y/y1", 7)
    assert (run.output, world.interrupted) == ({"winner": "y", "output": 7}, ["race/x/x1"])
    assert [(what, data.get("path")) for what, data in (await run.events())[2:-1]] == [
        ("step.completed", "race/y/y1"),
        ("step.cancelled", "race/x/x1"),
        ("wait.closed", "race/z/wait"),
        ("step.completed", "next"),
    ]
    assert world.leftovers() == []


async def test_first_completed_faults_if_the_first_to_end_faulted(world):
    run = await world.run(race("first-completed", **holding("x", "y")))
    await world.release("race/x/x1", BROKEN)
    assert (run.fault["code"], world.interrupted) == ("broken", ["race/y/y1"])


async def test_first_success_outlives_a_fault(world):
    run = await world.run(race("first-success", **holding("x", "y")))
    await world.release("race/x/x1", BROKEN)
    await world.restart()
    await world.release("race/y/y1", 1)
    assert (run.output, run.paths.count("race/x/x1")) == ({"winner": "y", "output": 1}, 1)


async def test_first_success_faults_when_all_have_with_the_causes_in_their_written_order(world):
    run = await world.run(race("first-success", **holding("x", "y")))
    await world.release("race/y/y1", BROKEN)
    await world.restart()
    await world.release("race/x/x1", BROKEN)
    assert run.fault["code"] == "all-candidates-failed"
    assert [cause["path"] for cause in run.fault["causes"]] == ["race/x/x1", "race/y/y1"]


async def test_a_candidate_that_faults_deep_inside_takes_its_own_lanes_with_it(world):
    run = await world.run(race("first-success", deep=parallel(**holding("x", "y")), other=WAIT))
    await world.release("race/deep/p/x/x1", BROKEN)
    assert (world.interrupted, run.waiting_at) == (["race/deep/p/y/y1"], ["race/other/wait"])
    await world.signal(run, "go")
    assert (run.output["winner"], world.leftovers()) == ("other", [])


async def test_of_two_timers_that_are_both_past_the_sooner_one_wins(world):
    timers = {"slow": "<Timer #s { durationMs = 2000 }>", "quick": "<Timer #q { durationMs = 1000 }>"}
    run = await world.run(race("first-completed", **timers))
    await world.advance(hours=1)
    assert run.output["winner"] == "quick"
