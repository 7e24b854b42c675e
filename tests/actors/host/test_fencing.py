"""A worker that stalls past its lease. The ledger sees to it that no deposed commit goes through."""

import asyncio

import pytest

from ctrlflow.actors.host.host import Host
from tests.simulation.stories import (
    endings,
    executions,
    is_even,
    runs_of,
    settled_workers,
    start,
    steps,
    story,
)


@story()
async def test_a_stall_within_the_lease_moves_nothing(cluster):
    sleeper, _ = await settled_workers(cluster, 2)
    [run] = runs_of(sleeper, 1)
    await start(cluster, steps("t.Flow", 1, 1), run)
    sleeper.freeze(cluster.timing.lease_s * 0.8)
    assert await endings(cluster, run) == ["completed"]
    assert executions(cluster, run) == [(sleeper, "s1"), (sleeper, "s2")]


@story()
async def test_a_deposed_worker_s_result_is_dropped_and_it_joins_again(cluster):
    sleeper, other = await settled_workers(cluster, 2)
    [run] = runs_of(sleeper, 1)
    await start(cluster, steps("t.Flow", 1, 1), run)
    await cluster.until(lambda: executions(cluster, run))
    sleeper.freeze(30)
    took = await cluster.until(lambda: len(other.partitions) == 64)
    assert took == pytest.approx(cluster.timing.lease_s, abs=0.5)
    await cluster.until(lambda: sleeper.frozen is None and is_even(cluster))
    assert executions(cluster, run) == [(sleeper, "s1"), (other, "s1"), (other, "s2")]
    assert [event.what for event in cluster.ledger.histories[run]].count("step.completed") == 2
    assert [member.epoch for member in await cluster.store.members()] == [2, 3]


@story()
async def test_a_worker_that_stalls_before_the_answer_to_its_commit_starts_no_stale_step(cluster):
    sleeper, other = await settled_workers(cluster, 2)
    [run] = runs_of(sleeper, 1)
    sleeper.after_write = lambda _: (run, "s1") in cluster.ledger.results and sleeper.freeze(30)
    await start(cluster, steps("t.Flow", 1, 1), run)
    assert await endings(cluster, run) == ["completed"]
    sleeper.after_write = lambda _: None
    await cluster.until(lambda: sleeper.frozen is None and is_even(cluster))
    assert executions(cluster, run) == [(sleeper, "s1"), (other, "s2")]


def test_the_ledger_catches_that_step_if_the_lease_is_not_looked_at_again(monkeypatch):
    async def trusting(self, batch):
        self._publisher.add(await self._write(batch.changes), batch.events)

    monkeypatch.setattr(Host, "_commit", trusting)
    with pytest.raises(AssertionError, match="step-again"):
        test_a_worker_that_stalls_before_the_answer_to_its_commit_starts_no_stale_step()


@story()
async def test_a_worker_that_is_alone_keeps_its_steps_through_any_stall(cluster):
    [only] = await settled_workers(cluster, 1)
    await start(cluster, steps("t.Flow", 1, 1), "run")
    only.freeze(100)
    assert await endings(cluster, "run") == ["completed"]
    assert executions(cluster, "run") == [(only, "s1"), (only, "s2")]


@story()
async def test_workers_that_all_stalled_together_depose_nobody(cluster):
    workers = await settled_workers(cluster, 3)
    for n, process in enumerate(workers):
        process.freeze(100 + n)
    await asyncio.sleep(110)
    assert [member.epoch for member in await cluster.store.members()] == [1, 2, 3]
