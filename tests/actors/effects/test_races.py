"""Runs on several workers that reach one site, or one fingerprint, at the same moment."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from ctrlflow import Verdict
from tests.actors.effects.calls import STEP, call, document, entities, entity, notice, notifications
from tests.support.stores import DATABASES, empty_store, once

RUNS, WORKERS = 50, 3


@pytest.fixture(params=DATABASES)
async def race(world, request):
    """Gives the outputs of RUNS runs, whose steps all wait for each other and then call `work`."""
    world.options["store"] = await empty_store(request.param, world.folder)
    works, hosts, gate = [], set(), asyncio.Barrier(RUNS)

    async def work(runtime, input, config):
        hosts.add(runtime._host)
        await gate.wait()
        return await works[-1](runtime, input)

    async def race(work, scope=None):
        works.append(work)
        hosts.clear()
        ids = [f"{len(works)}-{n}" for n in range(RUNS)]
        await asyncio.gather(*(world.engine.start("t.Flow", n, id=ids[n], scope=scope) for n in range(RUNS)))
        runs = [await world.engine.result(id) for id in ids]
        assert ([run.fault for run in runs if run.fault], len(hosts)) == ([], WORKERS)
        return [run.output for run in runs]

    async def shared_out():
        members = await world.engine._station.around.store.members()
        shares = [len(member.partitions) for member in members]
        return len(shares) == WORKERS and max(shares) - min(shares) <= 2 and sum(shares) >= 64

    await world.deploy(STEP, work=work)
    async with AsyncExitStack() as stack:
        for _ in range(WORKERS - 1):
            await stack.enter_async_context(world.new_engine())
        await once(shared_out)
        yield race


def actions(outputs):
    return Counter(output["action"] for output in outputs)


async def test_one_site_leaves_one_entity_and_one_notification(world, race):
    async def work(runtime, n):
        made = await call(runtime, entity(fields={f"seen by {n}": True}), {})
        return made, await call(runtime, notice(title=f"Seen by {n}"), {})

    made, sent = zip(*await race(work, scope="job"), strict=True)
    assert (actions(made), actions(sent)) == ({"created": 1, "updated": 49}, {"sent": 1, "skipped": 49})
    (ticket,) = await entities(world)
    assert len(ticket["fields"]) == RUNS  # no update was lost
    assert len(await notifications(world)) == 1


async def test_different_sites_share_a_fingerprint_and_a_document_but_no_number(world, race):
    async def work(runtime, n):
        calls = [notice(name=f"tell-{n}"), entity(), document(document=f"draft{n}")]
        return [await call(runtime, each, {}) for each in calls]

    sent, made, ingested = zip(*await race(work), strict=True)
    assert actions(sent) == {"sent": 1, "skipped": 49}
    assert {each["id"] for each in sent} == {each["id"] for each in await notifications(world)}
    assert len(await notifications(world)) == 1
    assert sorted(each["number"] for each in made) == list(range(1, RUNS + 1))
    assert actions(ingested) == {"created": 1, "updated": 49}


async def test_they_take_turns_at_a_users_own_capability(race):
    outside, inside, crowds = [], set(), []

    async def decide():
        return Verdict("duplicate", 0) if outside else Verdict("new")

    async def work(runtime, n):
        async def act(verdict):
            inside.add(n)
            await runtime.read_collection("notes", "k")  # which lets the others run
            crowds.append(len(inside))
            inside.remove(n)
            if verdict.kind == "new":
                outside.append(n)
            return verdict.kind

        return await runtime.once("file", n, decide=decide, act=act)

    assert Counter(await race(work, scope="job")) == {"new": 1, "duplicate": 49}
    assert (len(outside), crowds) == (1, [1] * RUNS)
