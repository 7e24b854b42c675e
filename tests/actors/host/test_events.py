"""The events' cursor. The ledger sees to it that no event is published before an earlier one of its run."""

import asyncio

from tests.simulation.stories import endings, runs_of, settled_workers, start, steps, story


@story()
async def test_the_next_owner_publishes_what_a_dead_worker_had_not(cluster):
    victim, _ = await settled_workers(cluster, 2)
    [run] = runs_of(victim, 1)
    await start(cluster, steps("t.Flow", 1, 1), run)
    await asyncio.sleep(0.9)
    victim.broker.down = True
    await endings(cluster, run)
    assert len(cluster.ledger.stream) == 1
    victim.kill()
    await asyncio.sleep(1)
    assert cluster.ledger.stream == list(cluster.ledger.stored)


@story()
async def test_a_takeover_does_not_publish_old_events_again(cluster):
    victim, other = await settled_workers(cluster, 2)
    runs = [*runs_of(victim, 3), *runs_of(other, 3)]
    await start(cluster, steps("t.Flow", 0.1), *runs)
    await endings(cluster, *runs)
    await asyncio.sleep(1)
    victim.kill()
    await cluster.until(lambda: len(other.partitions) == 64)
    await asyncio.sleep(1)
    assert sorted(cluster.ledger.stream) == sorted(cluster.ledger.stored)
