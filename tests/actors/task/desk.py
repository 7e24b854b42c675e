"""What the tests of human tasks share: XNL for them, and people at their desks."""

import asyncio
import uuid

from ctrlflow.actors.host.batch import message_row
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.messages import Message, Operate
from tests.support.nats import refusal, until
from tests.support.stores import opened

WAIT = '<ExternalJob #wait { signalKind = "k" signalKey = "go" }>'
_TABLES = ("actors", "parts", "facts", "entries", "messages", "dead_letters", "seen", "large_values")


def task(id, more="", owner="ana"):
    return f'<Task #{id} {{ ownerAccount = "{owner}" {more} }}>'


def group(id, mode, *members, more=""):
    mode = f'executionMode = "{mode}"' if mode else ""
    return f"<TaskGroup #{id} {{ {mode} {more} }} [ {' '.join(members)} ]>"


def space(*children):
    return f"<TaskSpace #space version=1 [ {' '.join(children)} ]>"


def ask(child):
    return f'<TaskStep #ask-{child} {{ task = "task-space://#{child}" }}>'


def within(ms, body):
    return f"<Timeout #limit {{ timeoutMs = {ms} }} [ {body} ]>"


def for_each(body):
    return f"<ForEach #each {{ when = @same }} [ {body} ]>"


def race(**candidates):
    written = " ".join(f"<Candidate #{id} [ {body} ]>" for id, body in candidates.items())
    return f'<Race #race {{ mode = "first-completed" }} ( <Candidates [ {written} ]> )>'


def parallel(**lanes):
    written = " ".join(f"<Lane #{id} [ {body} ]>" for id, body in lanes.items())
    return f"<Parallel #both ( <Lanes [ {written} ]> )>"


async def deploy(world, body, *children, name="t.Flow", **functions):
    return await world.deploy(body, name, root="BPCtrlFlow", children=space(*children), **functions)


async def begin(world, body, *children, input=None, **functions):
    await deploy(world, body, *children, **functions)
    return await world.start(input=input)


def request(world, run, operation, task, who="ana", **details):
    return world.engine.operate_task(getattr(run, "id", run), task, operation, who=who, **details)


async def do(world, *operation, **details):
    answer = await request(world, *operation, **details)
    await world.settle()
    return answer


async def refused(world, *operation, **details):
    """The error, once it is seen to have changed nothing."""
    before = rows(world)
    error = await refusal(request(world, *operation, **details))
    assert rows(world) == before
    return error


def rows(world):
    return {table: world.sql(f"SELECT * FROM {table}") for table in _TABLES}


async def tasks_of(world, run):
    return {each["taskId"]: each async for each in world.engine.tasks(run=getattr(run, "id", run))}


async def statuses(world, run):
    return {id: each["status"] for id, each in (await tasks_of(world, run)).items()}


async def inbox(world, who=None):
    return [each["taskId"] async for each in world.engine.tasks(who=who)]


async def facts(world, run):
    return [fact async for fact in world.engine.task_history(getattr(run, "id", run))]


async def trail(world, run):
    return [f"{fact['type'].split('.')[-1]} {fact['data']['taskId']}" for fact in await facts(world, run)]


async def in_one_turn(world, *requests):
    """All are checked before any is applied, and are applied in this order. Returns answers and errors."""

    async def caught_up():  # as a settled world is; finding that out would take a turn
        pass

    async def outcome(request):
        try:
            return await request
        except CtrlflowError as error:
            return error

    term, sent = await world.engine._station.worker.term(), []
    term.catch_up = caught_up
    async with term.host.between_turns:
        for request in requests:
            sent.append(asyncio.create_task(outcome(request)))
            await until(lambda: len(term.host._batch.arrivals) == len(sent))
    del term.catch_up
    outcomes = await asyncio.gather(*sent)
    await world.settle()
    return outcomes


async def leave(world, run, body):
    """In its mailbox, as a command does while no worker is up."""
    kind = "task" if isinstance(body, Operate) else "run"
    async with opened(str(world.store_file)) as store:
        await store.post(
            message_row(Message(uuid.uuid4().hex, kind, run.id, world.clock.now(), body, run.id))
        )
