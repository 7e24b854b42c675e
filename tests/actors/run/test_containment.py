"""A defect of our own costs one run a fault or a delay, and the catalog's memory is bounded."""

import gc

import pytest

from ctrlflow.actors.host import setbacks
from ctrlflow.actors.host.batch import Batch
from ctrlflow.actors.run import catalog
from ctrlflow.actors.run.statements.require import Require


async def test_an_exception_in_an_instant_call_is_a_fault(world, monkeypatch):
    monkeypatch.setattr(Require, "on_answer", lambda *_: 1 / 0)
    await world.deploy("<Require #a { when = @yes }>", "t.Instant", root="InstantCtrlFlow")
    fault = (await world.run('<CallFlow #x { flow = "instant-ctrl-flow://t.Instant" }>')).fault
    assert (fault["code"], fault["retryable"], fault["path"]) == ("internal-error", True, "x")


@pytest.mark.parametrize("where", [(Require, "on_answer"), (Batch, "record")])
async def test_a_turn_that_fails_stores_nothing_and_the_run_is_taken_up_again(world, monkeypatch, where):
    whole, failures = getattr(*where), []

    def failing_twice(*arguments):
        result = whole(*arguments)
        if len(world.calls) > len(failures) < 2:
            failures.append(True)
            raise RuntimeError
        return result

    monkeypatch.setattr(setbacks, "_FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(*where, failing_twice)
    await world.deploy("<Require #a { when = @yes }>")
    started = await world.engine.start("t.Flow", 7)
    assert (await world.engine.result(started.id)).output == 7
    events = await (await world.find(started.id)).events()
    assert ([what for what, _ in events], len(world.calls)) == (
        ["started", "predicate.answered", "completed"],
        3,
    )


async def test_the_catalog_drops_old_revisions_but_none_that_a_run_is_using(world, monkeypatch):
    monkeypatch.setattr(catalog, "_MOST_RECENT", 2)
    held = await world.run("<Run #a { src = @hold }> <Run #b { src = @add_one }>")
    others = [await world.run(f"<Return #r {{ value = {n} }}>", name=f"t.Flow{n}") for n in range(4)]
    gc.collect()
    known = set(world.engine._station.kind._catalog.known)
    assert known == {held.revision, others[2].revision, others[3].revision}
    await world.release("a", 1)
    assert (held.output, (await world.start("t.Flow0")).output) == (2, 0)
