"""A crash on either side of every commit of every capability, and every such commit's reply lost."""

import asyncio
from collections import Counter

import pytest

from ctrlflow import Verdict
from ctrlflow.actors.effects.clerk import Clerk
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.store import Deposed
from tests.actors.effects.calls import STEP, Model, entities, notifications, told
from tests.support.nats import until
from tests.support.stores import DATABASES, empty_store


class Case:
    """Each trial has a name of its own, for its run, its scope and whatever it makes.

    `unrecorded` numbers the commit that a crash came just before. Only the work for that one is repeated.
    """

    commits = 1  # before the step's own

    def __init__(self, world, model):
        self.world, self.model, self.calls = world, model, Counter()

    async def prepare(self, name):
        pass


class Step(Case):
    commits = 2

    async def work(self, runtime, name):
        async def fn():
            self.calls[name] += 1
            return "done"

        return await runtime.step("s", name, fn)

    async def check(self, name, output, unrecorded):
        assert (output, self.calls[name]) == ("done", 1 + (unrecorded == 1))


class Once(Case):
    commits = 2

    async def work(self, runtime, name):
        async def decide():
            self.calls["decide", name] += 1
            return Verdict("token", self.calls["decide", name])

        async def act(verdict):
            self.calls["act", name, verdict.idempotency_key] += 1
            return verdict.of

        return await runtime.once("o", name, decide=decide, act=act)

    async def check(self, name, output, unrecorded):
        assert output == self.calls["decide", name] == 1 + (unrecorded == 0)
        assert [n for call, n in self.calls.items() if call[:2] == ("act", name)] == [1 + (unrecorded == 1)]


class Create(Case):
    policy, action, fields, body = "update", "created", {"n": 2}, "New"

    async def work(self, runtime, name):
        if name.startswith("before "):
            return await runtime.create_entity("bug", name.removeprefix("before "), {"n": 1}, "Old")
        return await runtime.create_entity("bug", name, {"n": 2}, "New", self.policy)

    async def check(self, name, output, unrecorded):
        assert output == {"id": f"{name}-1", "type": name, "number": 1, "action": self.action}
        assert [(e["fields"], e["body"]) for e in await entities(self.world, name)] == [
            (self.fields, self.body)
        ]
        for what in {"created", self.action} - {"skipped"}:
            assert [fact["type"] for fact in await told(self.world, f"entity.{what}")].count(name) == 1


class CreateNew(Create):
    policy = "create_new"


class Update(Create):
    action = "updated"

    async def prepare(self, name):
        await self.world.engine.start(
            "t.Flow", f"before {name}", id=f"before {name}", scope=self.earlier(name)
        )
        await self.world.engine.result(f"before {name}")

    def earlier(self, scope):
        return scope


class Skip(Update):
    policy, action, fields, body = "skip", "skipped", {"n": 1}, "Old"


class Match(Update):
    commits, action, fields = 2, "merged", {"n": 1}
    body = "Old\n\n<!-- wf:bug begin -->\nNew\n<!-- wf:bug end -->"

    def earlier(self, scope):
        return f"not {scope}"

    async def check(self, name, output, unrecorded):
        await super().check(name, output, unrecorded)
        asked = [question["candidates"][0]["id"] for question in self.model.asked]
        assert asked.count(output["id"]) == 1 + (unrecorded == 0)


class Notify(Case):
    async def work(self, runtime, name):
        return await runtime.send_notification("tell", name, "leak", "It leaks", window="daily")

    async def check(self, name, output, unrecorded):
        (sent,) = await notifications(self.world, name)
        assert output == {"id": sent["id"], "action": "sent"}
        assert (await told(self.world, "notification.sent")).count(sent) == 1


class Ingest(Case):
    collection, document = None, "It leaks"

    async def work(self, runtime, name):
        return await runtime.ingest_to_collection(name, name, "It leaks")

    async def check(self, name, output, unrecorded):
        assert output == {"collection": self.collection or name, "key": name, "action": "created"}
        found = self.world.engine.documents(self.collection or name, search=f"{name} leaks")
        assert [each["document"] async for each in found] == [self.document]
        assert [fact["key"] for fact in await told(self.world, "collection.ingested")].count(name) == 1


class Card(Ingest):
    collection, document = "context-cards", {"title": "Leak", "body": "It leaks"}

    async def work(self, runtime, name):
        return await runtime.upsert_context_card(name, "Leak", "It leaks")


CASES = [Step, Once, Create, CreateNew, Update, Skip, Match, Notify, Ingest, Card]


class Trials:
    """Many share one world and one crash, since each restart takes time."""

    def __init__(self, world):
        self.world, self.model = world, Model(world)
        self.cases, self.unrecorded = {}, {}
        self.gate, self.at_gate = None, []  # at which steps wait once their effect is done

    async def work(self, runtime, input, config):
        output = await self.cases[input.removeprefix("before ")].work(runtime, input)
        if self.gate:
            self.at_gate.append(asyncio.current_task())
            await self.gate.wait()
        return output

    async def add(self, kind, unrecorded=None):
        name = f"{kind.__name__}{len(self.cases)}"
        self.cases[name], self.unrecorded[name] = kind(self.world, self.model), unrecorded
        await self.cases[name].prepare(name)
        return name

    async def start(self, name):
        await self.world.engine.start("t.Flow", name, id=name, scope=name)

    async def crash(self):
        async def refuse(*_):
            raise Deposed

        self.store.transact, self.gate = refuse, None  # a dead process gives up no claim
        await self.world.restart()

    async def check(self):
        await self.world.settle()
        for name, case in self.cases.items():
            run = await self.world.engine.status(name)
            assert run.status == "completed", (name, run.fault)
            history = [event["type"] for event in await self.world.engine.history(name)]
            assert history.count("ctrlflow.run.step.completed") == 1 and "ctrlflow.run.effect.done" in history
            await case.check(name, run.output, self.unrecorded[name])

    @property
    def store(self):
        return self.world.engine._station.around.store


@pytest.fixture(params=DATABASES)
async def trials(world, request):
    world.options["store"] = await empty_store(request.param, world.folder)
    trials = Trials(world)
    await world.deploy(STEP, work=trials.work)
    return trials


def points(kind):
    return [(number, side) for number in range(kind.commits) for side in ("before", "after")]


async def test_a_crash_on_either_side_of_each_commit_of_an_effect(trials, monkeypatch):
    commit, stuck, ahead = Clerk.commit, asyncio.Queue(), []

    async def pass_point():
        if ahead and ahead.pop(0):
            stuck.put_nowait(None)
            await asyncio.Future()

    async def commit_between_points(*arguments):
        await pass_point()
        committed = await commit(*arguments)
        await pass_point()
        return committed

    monkeypatch.setattr(Clerk, "commit", commit_between_points)
    await trials.start(
        await trials.add(Card)
    )  # so that no trial that is stuck has yet to make their collection
    await trials.world.settle()
    for kind in CASES:
        for number, side in points(kind):
            name = await trials.add(kind, number if side == "before" else None)
            ahead[:] = [point == (number, side) for point in points(kind)]
            await trials.start(name)
            await asyncio.wait_for(stuck.get(), 60)
            ahead.clear()
    await trials.crash()
    await trials.check()


@pytest.mark.parametrize("side", ["before", "after"])
async def test_a_crash_on_either_side_of_the_steps_own_commit(trials, side):
    names = [await trials.add(kind) for kind in CASES]
    commit, reached = trials.store.commit, asyncio.Future()

    async def last_commit(lease, number, changes):
        completed = sum(b"run.step.completed" in event for *_, event in changes.facts)
        if not completed:
            return await commit(lease, number, changes)
        if side == "after":
            await commit(lease, number, changes)
        reached.set_result(completed)
        return await asyncio.Future()

    trials.store.commit, trials.gate = last_commit, asyncio.Event()
    for name in names:
        await trials.start(name)
    await until(lambda: len(trials.at_gate) == len(names))
    async with (await trials.world.engine._station.worker.term()).host.between_turns:
        trials.gate.set()
        await asyncio.wait(trials.at_gate)  # so that they all share a commit
    assert await reached == len(names)
    await trials.crash()
    await trials.check()


async def test_the_lost_reply_of_each_commit(trials, monkeypatch):
    transact, lost, made = trials.store.transact, [], []

    async def transact_unheard(*arguments):
        if committed := await transact(*arguments):
            made.append(None)
            if len(made) - 1 in lost:
                raise CtrlflowError("store-unavailable", "The connection was lost.")
        return committed

    monkeypatch.setattr("ctrlflow.actors.host.outage.RETRY_S", 0)
    trials.store.transact = transact_unheard
    for kind in CASES:
        for number in range(kind.commits):
            name = await trials.add(kind)
            made[:], lost[:] = [], [number]
            await trials.start(name)
            await trials.world.engine.result(name)
            assert len(made) == kind.commits, "so that no commit goes untried, here or above"
            lost.clear()
    await trials.check()
