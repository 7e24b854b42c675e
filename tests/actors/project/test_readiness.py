"""An Issue waits for what its Project lacks, and goes on by itself. An Agent's capacity is given in order."""

import random
from random import Random

from msgspec import msgpack

from ctrlflow.actors.host.actor import FUEL
from ctrlflow.actors.project.actor import ProjectActor
from ctrlflow.actors.project.state import Header, Part
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message
from ctrlflow.definitions.workforce.definitions import Agent, Slot
from ctrlflow.definitions.workforce.messages import Adopt, Apply, Cleared, SetCapacity, Vacate
from ctrlflow.ports.store import NO_FAMILY
from tests.actors.project.shop import (
    WAIT,
    adopt,
    agent,
    code_of,
    create,
    done,
    finish,
    requires,
    resource_type,
    standing,
    standings,
    work,
    workflow,
)

QUEUED = "no-capacity"


def tickets(world):
    return world.sql("SELECT key FROM parts WHERE key LIKE 'ticket/%'")


async def test_it_waits_for_each_thing_in_turn_and_names_the_command_that_gives_it(world):
    async def waits(code, command):
        await world.settle()
        [gate] = (await world.engine.why_issue(issue))["gates"]
        assert (gate["gate"], gate["code"], gate["command"]) == ("readiness", code, f"ctrlflow {command}")

    def put(name, type="t.Box", properties=None, **more):
        return world.engine.set_resource(name, type, properties, project="a", **more)

    needy = workflow(box="t.Box").replace('type = "t.Box"', 'type = "t.Box" capability = "lift"')
    await adopt(world, needy, work(WAIT), project="a")
    issue = await create(world, project="a")
    await waits("unassigned", "issue assign a-1 doer WHO")
    await world.engine.assign_issue(issue, "doer", "agent:t.Doer")
    await waits("agent-missing", "deploy PATH --project a")
    await adopt(world, agent(), project="a")
    await world.engine.set_capacity("t.Doer", 0, project="a")
    await waits("resource-missing", "deploy PATH --project a")

    lifts, lid = 'capabilities = ["lift"]', requires(lid="t.Lid")
    await adopt(world, resource_type("t.Box", lifts, lid), resource_type("t.Lid"), project="a")
    await put("weak", capabilities=[])
    await waits("resource-missing", "resource set NAME --type t.Box --project a")
    await put("one")
    await waits("resource-missing", "resource set NAME --type t.Lid --project a")
    await put("two")
    await waits("resource-ambiguous", "issue bind a-1 box RESOURCE")
    await world.engine.bind_issue(issue, "box", "two")
    await put("red", "t.Lid")
    await put("blue", "t.Lid")
    await waits("resource-ambiguous", "resource set two --type t.Box --link lid=RESOURCE --project a")
    await put("two", links={"lid": "red"})
    await waits(QUEUED, "project capacity t.Doer N --project a")

    await adopt(world, resource_type("t.Lid", 'properties = { size = "number" }'), project="a")
    await world.engine.set_capacity("t.Doer", None, project="a")
    await waits(
        "resource-invalid", """resource set red --type t.Lid --properties '{"size": NUMBER}' --project a"""
    )
    await world.restart()
    await done(world, put("red", "t.Lid", {"size": 1}))
    await finish(world, issue)
    assert (await standing(world, issue), tickets(world), await world.dead_letters()) == ("done", [], [])


async def test_one_that_waited_for_a_resource_keeps_its_place_in_the_queue(world):
    await adopt(world, workflow(box="t.Box"), resource_type(), agent(more="capacity = 1"), work(WAIT))
    await world.engine.set_resource("here", "t.Box")
    for box in ("here", "late", "here"):
        await create(world, resources={"box": box})
    await done(world, world.engine.set_resource("late", "t.Box"))
    await finish(world, "default-1")
    assert await standings(world) == ["done", "running", QUEUED]


async def test_capacity_holds_in_order_through_crashes_cancellations_and_changes_and_never_leaks(world):
    await adopt(world, workflow(), agent(more="capacity = 2"), work(WAIT))
    rng, capacity, expected, queue = random.Random(4), 2, {}, []
    moves = ["create"] * 7 + ["finish", "cancel", "capacity"] * 3 + ["reassign", "crash"] * 2
    rng.shuffle(moves)
    for move in ["create"] * 4 + moves:
        running = [id for id, word in expected.items() if word == "running"]
        some = rng.choice(running + queue or [None])
        if move == "create":
            queue.append(id := await create(world))
            expected[id] = QUEUED
        elif move == "capacity":
            await world.engine.set_capacity("t.Doer", capacity := rng.randrange(4))
        elif move == "crash":
            await world.restart()
        elif move == "finish" and running:
            await finish(world, some := rng.choice(running))
            expected[some] = "done"
        elif move == "cancel" and some:
            await world.engine.cancel_issue(some)
            expected[some] = "cancelled"
        elif move == "reassign" and some:
            await world.engine.assign_issue(some, "doer", "user:ana")
            expected[some] = "user:ana"
        queue = [id for id in queue if expected[id] == QUEUED]
        while queue and list(expected.values()).count("running") < capacity:
            expected[queue.pop(0)] = "running"
        await world.settle()
        assert await standings(world) == list(expected.values()), move
    assert {"done", "cancelled", "user:ana", QUEUED} <= set(expected.values())

    for id in [id for id, word in expected.items() if word in ("running", QUEUED)]:
        await world.engine.cancel_issue(id)
    await done(world, world.engine.set_capacity("t.Doer", 1))
    assert tickets(world) == []
    assert [await standing(world, await create(world)) for _ in "12"] == ["running", QUEUED]


def test_a_review_of_more_tickets_than_a_turns_fuel_outlasts_a_crash_and_lets_nobody_overtake():
    def turn(*bodies):
        project.turn.fuel = FUEL
        for body in bodies:
            project.receive(Message("m", "project", "default", 0, body, NO_FAMILY), 0)
        project.settle(0)
        stored.update(project.turn.parts)
        sent = [each.message[1:] for each in project.turn.reactions if each.message]
        project.turn.reactions.clear()
        cleared.extend(int(issue) for issue, body in sent if isinstance(body, Cleared))

    def apply(number):
        return Apply(str(number), 1, "t.Job", "doer", Slot(("agent",)), None, {}, {})

    project, stored, cleared, many = ProjectActor("default", Header(), (), Limits()), {}, [], 3 * FUEL
    turn(Adopt([Agent("t.Doer", "1", "t.Flow", "WorkCtrlFlow", ("doer",), 0)]), *map(apply, range(many)))
    turn(SetCapacity("t.Doer", many - 1))
    assert (len(cleared), project.unsettled) == (FUEL, True)

    header, parts = msgpack.encode(project.header), msgpack.encode(list(stored.values()))
    project = ProjectActor(
        "default", msgpack.decode(header, type=Header), msgpack.decode(parts, type=list[Part]), Limits()
    )
    turn(apply(many), apply(many + 1), Vacate("0", 1))
    while project.unsettled:
        turn()
    assert cleared == list(range(many))
    turn(Vacate("1", 1))
    assert cleared == list(range(many + 1))


async def test_a_full_project_refuses_more_and_can_still_be_made_smaller(world):
    await adopt(world, workflow(), resource_type(attributes='properties = { note = "string" }'))
    for name in ("one", "two"):
        await world.engine.set_resource(name, "t.Box", {"note": "x" * 2000})
    await world.stop()
    world.limits = {"max_project_bytes": 2000, "max_queued_issues": 1}
    await world.boot()
    engine, issue = world.engine, await create(world)
    assert await code_of(engine.create_issue("t.Job")) == "too-many-issues"
    assert await code_of(engine.set_resource("three", "t.Box", {"note": ""})) == "project-too-large"
    await engine.remove_resource("one")
    await done(world, engine.cancel_issue(issue))
    assert (await create(world), await world.dead_letters()) == ("default-2", [])


def test_through_any_changes_and_restarts_no_capacity_is_passed_or_left_idle():
    random, agent = Random(1), Agent("t.Doer", "1", "t.Flow", "WorkCtrlFlow", ("doer",))
    project, stored, waiting, running, capacity = (
        ProjectActor("default", Header(), (), Limits()),
        {},
        set(),
        set(),
        0,
    )

    def turn(*bodies):
        project.turn.fuel = random.randrange(4)
        for body in bodies:
            project.receive(Message("m", "project", "default", 0, body, NO_FAMILY), 0)
        project.settle(0)
        stored.update(project.turn.parts)
        for _, issue, body in (each.message for each in project.turn.reactions if each.message):
            if isinstance(body, Cleared):
                waiting.remove(issue)
                running.add(issue)
                assert len(running) <= capacity
        project.turn.clear()

    turn(Adopt([agent]), SetCapacity("t.Doer", 0))
    for step in range(2000):
        match random.randrange(6):
            case 0 | 1:
                waiting.add(issue := f"{random.choice(['doer', 'doer', 'nobody'])} {step}")
                turn(Apply(issue, 1, "t.Job", issue.split()[0], Slot(("agent",)), None, {}, {}))
            case 2 | 3 if waiting or running:
                issue = random.choice(sorted(waiting | running))
                waiting.discard(issue), running.discard(issue)
                turn(Vacate(issue, 1))
            case 4:
                turn(SetCapacity("t.Doer", capacity := random.randrange(5)))
            case _:
                header, parts = map(msgpack.encode, (project.header, [*filter(None, stored.values())]))
                header, parts = msgpack.decode(header, type=Header), msgpack.decode(parts, type=list[Part])
                project = ProjectActor("default", header, parts, Limits())
        while step % 7 == 0 and project.unsettled:
            turn()
        assert project.unsettled or len(running) >= capacity or all("nobody" in each for each in waiting)
