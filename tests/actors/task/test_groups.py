"""TaskGroups: whose turn it is, and when a group is decided."""

import itertools

import pytest

from tests.actors.task.desk import ask, begin, deploy, do, facts, group, inbox, statuses, task, trail

ENDS = {"complete": "Done", "forward": "Forwarded", "refuse": "Refused", "abandon": "Abandoned"}
YES = {"complete", "forward"}


@pytest.mark.parametrize("mode", ["SEQUENTIAL", "ALL", "ANY"])
async def test_every_way_to_decide_a_group_of_two(world, mode):
    await deploy(world, ask("g"), group("g", mode, task("a"), task("b")))
    for first in ENDS:
        at_once = (first in YES) == (mode == "ANY")
        for second in [None] if at_once else ENDS:
            run = await world.start()
            assert await inbox(world) == (["a"] if mode == "SEQUENTIAL" else ["a", "b"])
            await do(world, run, first, "a")
            if second:
                assert await inbox(world) == ["b"]
                await do(world, run, second, "b")
            output, approved = run.output, (second or first) in YES
            assert (output["taskId"], output["status"], output["outcome"]) == (
                ("g", "Done", "approved") if approved else ("g", "Refused", "refused")
            )
            assert [each["operation"] for each in output["decisions"]] == [*filter(None, [first, second])]
            assert await statuses(world, run) == {"a": ENDS[first], "b": ENDS[second or "abandon"]}
    assert (await inbox(world), world.leftovers()) == ([], [])


async def test_a_group_is_sequential_by_default_and_goes_by_order(world):
    inner = group("inner", None, task("c"), task("d"), more="order = 1")
    members = task("e", "order = 10"), inner, task("a", "order = -1"), task("b")
    run = await begin(world, ask("g"), group("g", None, *members))
    assert await trail(world, run) == ["activated a", *(f"queued {id}" for id in "bcde")]
    for id in "abcde":
        assert await inbox(world, "ana") == [id]
        await do(world, run, "complete", id)
    assert [each["taskId"] for each in run.output["decisions"]] == list("abcde")


async def test_a_decided_inner_group_abandons_its_own_tasks_and_no_others(world):
    either = group("either", "ANY", task("a"), group("chain", "SEQUENTIAL", task("b"), task("c")))
    run = await begin(
        world, ask("g"), group("g", "SEQUENTIAL", group("all", "ALL", either, task("d")), task("e"))
    )
    assert await inbox(world) == ["a", "b", "d"]
    await do(world, run, "refuse", "b")
    assert await inbox(world) == ["a", "d"]
    await world.restart()
    await do(world, run, "complete", "d")
    await do(world, run, "forward", "a")
    await do(world, run, "complete", "e")
    assert (await trail(world, run))[5:] == [
        "refused b",
        "abandoned c",
        "completed d",
        "forwarded a",
        "activated e",
        "completed e",
    ]
    dropped = (await facts(world, run))[6]["data"]
    assert (dropped["reason"], dropped["decision"], dropped["group"]) == ("group-decided", None, "g")
    assert (run.output["outcome"], [each["taskId"] for each in run.output["decisions"]]) == (
        "approved",
        [*"bdae"],
    )


async def test_nested_groups_come_to_what_their_logic_says_in_whichever_order(world):
    await deploy(world, ask("g"), group("g", "ANY", group("both", "ALL", task("a"), task("b")), task("c")))
    for order, votes in itertools.product(["abc", "cba"], itertools.product([True, False], repeat=3)):
        run, says = await world.start(), dict(zip("abc", votes, strict=True))
        for id in order:
            if id in await inbox(world):
                await do(world, run, "complete" if says[id] else "refuse", id)
        approved = (says["a"] and says["b"]) or says["c"]
        assert run.output["outcome"] == ("approved" if approved else "refused"), (order, says)


async def test_a_task_that_is_reassigned_before_its_turn_comes_to_its_new_owner(world):
    run = await begin(world, ask("g"), group("g", None, task("a"), task("b")))
    await do(world, run, "reassign", "b", None, to="bo")
    assert await inbox(world, "bo") == []
    await do(world, run, "complete", "a")
    assert (await inbox(world, "ana"), await inbox(world, "bo")) == ([], ["b"])
