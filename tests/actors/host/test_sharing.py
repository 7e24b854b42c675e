"""How partitions are spread, and move when workers join, leave and die."""

import asyncio
from itertools import islice

from tests.simulation.stories import (
    endings,
    executions,
    hurried,
    is_even,
    runs_in,
    runs_of,
    settled_workers,
    shares,
    start,
    steps,
    story,
)


@story()
async def test_a_newcomer_gets_an_even_share_and_nothing_else_moves(cluster):
    await settled_workers(cluster, 1)
    for expected in ([32, 32], [21, 21, 22], [16] * 4, [12, 13, 13, 13, 13]):
        before = {process: set(process.partitions) for process in cluster.workers}
        await settled_workers(cluster, 1)
        assert shares(cluster) == expected
        assert all(set(process.partitions) <= held for process, held in before.items())


@story()
async def test_the_others_share_out_a_leaver_s_partitions_and_keep_their_own(cluster):
    leaver, *others = await settled_workers(cluster, 3)
    before = [set(process.partitions) for process in others]
    leaver.drain()
    assert await cluster.until(lambda: shares(cluster) == [32, 32]) < 1
    assert all(set(process.partitions) > held for process, held in zip(others, before, strict=True))


@story()
async def test_a_killed_worker_s_runs_move_on_long_before_its_lease_ends(cluster):
    victim, survivor = await settled_workers(cluster, 2)
    [run] = runs_of(victim, 1)
    await start(cluster, steps("t.Flow", 0.1, 5, 0.1), run)
    await cluster.until(lambda: len(executions(cluster, run)) == 2)
    victim.kill()
    assert await cluster.until(lambda: len(executions(cluster, run)) == 3) < 1
    assert await endings(cluster, run) == ["completed"]
    assert executions(cluster, run) == [(victim, "s1"), (victim, "s2"), (survivor, "s2"), (survivor, "s3")]


@story()
async def test_balancing_cuts_off_no_step(cluster):
    [first] = await settled_workers(cluster, 1)
    runs = runs_of(first, 64)
    await start(cluster, steps("t.Flow", 2, 2), *runs)
    second = cluster.start_worker()
    assert await endings(cluster, *runs) == ["completed"] * 64
    assert all([path for _, path in executions(cluster, run)] == ["s1", "s2"] for run in runs)
    assert sum(executions(cluster, run)[1][0] is second for run in runs) == 32


@story()
async def test_partitions_with_long_steps_stay_and_idle_ones_move(cluster):
    [first] = await settled_workers(cluster, 1)
    await start(cluster, steps("t.Flow", 3600), *(next(runs_in(p)) for p in range(1, 64, 2)))
    cluster.start_worker()
    assert await cluster.until(lambda: is_even(cluster)) < 1
    assert first.partitions == list(range(1, 64, 2))


@story()
async def test_a_partition_that_cannot_move_goes_on_with_its_other_runs(cluster):
    [first] = await settled_workers(cluster, 1)
    await start(cluster, steps("t.Long", 3600), *runs_of(first, 64))
    cluster.start_worker()
    for neighbour in islice(runs_in(63), 1, 30):
        await start(cluster, hurried("t.Short", 500), neighbour)
        assert await endings(cluster, neighbour, within_s=0.5) == ["completed"]
        await asyncio.sleep(1)
    assert len(cluster.ledger.steps) == 64 + 29


@story()
async def test_no_run_is_paused_past_its_deadline(cluster):
    [first] = await settled_workers(cluster, 1)
    await start(cluster, steps("t.Long", 3600), *runs_of(first, 64))
    leaving = (await first.worker.term()).host.holds_back.__self__
    cluster.start_worker()
    await cluster.until(lambda: leaving.wanted, every_s=0.001)
    [neighbour] = islice(runs_in(63), 1, 2)
    await start(cluster, hurried("t.Short", 80), neighbour)
    assert await endings(cluster, neighbour) == ["completed"]


@story()
async def test_a_newcomer_gets_work_from_a_worker_whose_slow_steps_always_overlap(cluster):
    await settled_workers(cluster, 1)
    for wave in range(2):
        runs = [next(islice(runs_in(partition), wave, None)) for partition in range(64)]
        await start(cluster, steps("t.Flow", *[2] * 20), *runs)
        await asyncio.sleep(1)
    cluster.start_worker()
    assert await cluster.until(lambda: is_even(cluster)) < 8


@story()
async def test_a_join_whose_answer_is_lost_leaves_no_partition_to_a_ghost(cluster):
    process = cluster.start_worker()

    def lose_the_answer(queries):
        process.after_write, process.database.down = lambda queries: None, True

    process.after_write = lose_the_answer
    await cluster.until(lambda: process.database.down)
    await asyncio.sleep(0.1)
    process.database.down = False
    assert await cluster.until(lambda: shares(cluster) == [64]) < 1


@story()
async def test_a_guest_gives_way_to_a_worker(cluster):
    guest = cluster.start_worker("guest")
    await cluster.until(lambda: len(guest.partitions) == 64)
    worker = cluster.start_worker()
    assert await cluster.until(lambda: len(worker.partitions) == 64) < 1
