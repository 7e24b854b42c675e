"""A worker that is told to stop."""

import asyncio
from itertools import islice

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from tests.simulation.stories import (
    endings,
    executions,
    hurried,
    runs_in,
    runs_of,
    settled_workers,
    start,
    steps,
    story,
)


@story()
async def test_a_step_ends_within_the_grace_time_and_the_next_runs_elsewhere(cluster):
    leaver, other = await settled_workers(cluster, 2)
    [run] = runs_of(leaver, 1)
    await start(cluster, steps("t.Flow", 3, 0.1), run)
    leaver.drain()
    assert await cluster.until(lambda: not leaver.alive) == pytest.approx(3, abs=0.2)
    assert await endings(cluster, run, within_s=1) == ["completed"]
    assert executions(cluster, run) == [(leaver, "s1"), (other, "s2")]


@story()
async def test_a_slow_step_keeps_only_its_own_partition(cluster):
    leaver, other = await settled_workers(cluster, 2)
    await start(cluster, steps("t.Flow", 8), *runs_of(leaver, 1))
    leaver.drain()
    assert await cluster.until(lambda: len(other.partitions) == 63) < 1
    assert len(leaver.partitions) == 1


@story()
async def test_a_step_that_outlasts_the_grace_time_is_cut_off_and_runs_again(cluster):
    leaver, other = await settled_workers(cluster, 2)
    [run] = runs_of(leaver, 1)
    await start(cluster, steps("t.Flow", 15), run)
    leaver.drain()
    assert await cluster.until(lambda: not leaver.alive) == pytest.approx(cluster.timing.grace_s, abs=0.2)
    assert await endings(cluster, run) == ["completed"]
    assert executions(cluster, run) == [(leaver, "s1"), (other, "s1")]


@story()
async def test_the_last_worker_leaves_its_events_published_and_no_lease(cluster):
    [only] = await settled_workers(cluster, 1)
    await start(cluster, steps("t.Flow", 1, 1), "run")
    only.drain()
    await cluster.until(lambda: not only.alive)
    assert await cluster.store.members() == []
    await settled_workers(cluster, 1)
    await endings(cluster, "run")
    await asyncio.sleep(1)
    assert cluster.ledger.stream == list(cluster.ledger.stored)


@story()
async def test_a_worker_stops_in_the_end_even_if_the_store_stays_away(cluster):
    [only] = await settled_workers(cluster, 1)
    cluster.disk.down = True
    only.drain()
    took = await cluster.until(lambda: not only.alive)
    assert took == pytest.approx(cluster.timing.grace_s + cluster.timing.lease_s, abs=0.2)


@story()
async def test_whoever_asks_a_worker_that_has_left_is_told_so(cluster):
    [only] = await settled_workers(cluster, 1)
    term = await only.worker.term()
    cluster.weather.lost_notices = 1
    caught_up = asyncio.create_task(term.catch_up())
    only.drain()
    await cluster.until(lambda: not only.alive)
    for asked in (caught_up, term.catch_up(), term.host.commit_with(), only.worker.term()):
        with pytest.raises(CtrlflowError, match="worker-stopped"):
            await asyncio.wait_for(asked, 1)


@story()
async def test_a_short_run_does_not_wait_for_a_long_step_in_its_partition(cluster):
    leaver, _ = await settled_workers(cluster, 2)
    long, early, late = islice(runs_in(leaver.partitions[0]), 3)
    await start(cluster, steps("t.Long", 60), long)
    leaver.drain()
    await start(cluster, steps("t.Short", 0.01), early)
    assert await endings(cluster, early, within_s=0.5) == ["completed"]
    await asyncio.sleep(cluster.timing.grace_s * 0.6)
    await start(cluster, hurried("t.Hurried", 500), late)
    assert await endings(cluster, late, within_s=0.5) == ["completed"]
