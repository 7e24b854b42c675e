"""Workers ride out the absence of the store or the broker."""

import asyncio

from tests.simulation.stories import (
    endings,
    executions,
    runs_of,
    settled_workers,
    start,
    steps,
    story,
    waiting,
)


@story()
async def test_a_store_outage_longer_than_the_lease_repeats_no_step(cluster):
    workers = await settled_workers(cluster, 2)
    runs = [run for process in workers for run in runs_of(process, 2)]
    await start(cluster, steps("t.Flow", 1, 1), *runs)
    cluster.disk.down = True
    await cluster.send("start", "meanwhile", flow="t.Flow")
    await asyncio.sleep(60)
    cluster.disk.down = False
    assert await endings(cluster, *runs, "meanwhile", within_s=5) == ["completed"] * 5
    assert len(cluster.ledger.steps) == 10


@story()
async def test_a_commit_whose_answer_is_lost_is_made_once(cluster):
    [only] = await settled_workers(cluster, 1)

    def lose_the_answer(_):
        only.database.down = True
        asyncio.get_running_loop().call_later(0.1, setattr, only.database, "down", False)

    only.after_write = lose_the_answer
    await start(cluster, steps("t.Flow", 0.1, 0.1), "run")
    assert await endings(cluster, "run") == ["completed"]
    assert [path for _, path in executions(cluster, "run")] == ["s1", "s2"]


@story()
async def test_steps_go_on_without_the_broker_and_their_events_follow_in_order(cluster):
    await settled_workers(cluster, 2)
    await start(cluster, steps("t.Flow", 1, 1), "run")
    cluster.server.down = True
    assert await endings(cluster, "run", within_s=3) == ["completed"]
    await asyncio.sleep(60)
    assert len(set(cluster.ledger.stream)) <= 1
    cluster.server.down = False
    assert await cluster.until(lambda: set(cluster.ledger.stream) == set(cluster.ledger.stored)) < 1


@story()
async def test_workers_that_alone_have_lost_the_broker_leave_the_ingress_to_one_that_has_not(cluster):
    *cut_off, connected = await settled_workers(cluster, 3)
    for process in cut_off:
        process.broker.down = True
    [run] = runs_of(connected, 1)
    await start(cluster, steps("t.Flow", 0.1), run)
    assert await endings(cluster, run) == ["completed"]


@story()
async def test_after_a_long_broker_outage_the_ingress_is_read_at_once(cluster):
    await settled_workers(cluster, 2)
    await cluster.deploy(steps("t.Flow", 0.1))
    for seconds in (10.5, 21, 33):
        cluster.server.down = True
        await asyncio.sleep(seconds)
        cluster.server.down = False
        await cluster.send("start", f"after-{seconds}", flow="t.Flow")
        assert await endings(cluster, f"after-{seconds}", within_s=2) == ["completed"]


@story()
async def test_a_takeover_does_not_wait_for_a_silent_broker(cluster):
    victim, _ = await settled_workers(cluster, 2)
    [run] = runs_of(victim, 1)
    await start(cluster, steps("t.Flow", 1), run)
    cluster.server.down = True
    victim.kill()
    assert await endings(cluster, run, within_s=2) == ["completed"]


@story()
async def test_mail_whose_notice_is_lost_is_found_by_the_sweep(cluster):
    await settled_workers(cluster, 2)
    cluster.weather.lost_notices = 1
    await start(cluster, steps("t.Flow", 0.1), "a", "b", "c", "d")
    assert await endings(cluster, "a", "b", "c", "d", within_s=1) == ["completed"] * 4


@story()
async def test_with_no_worker_up_a_signal_in_time_wins_and_a_late_one_loses(cluster):
    [first] = await settled_workers(cluster, 1)
    await start(cluster, waiting("t.Flow", 5000), "in-time", "late")
    first.kill()
    for run in ("in-time", "late"):
        await asyncio.sleep(4)
        await cluster.send("signal", run, signalKind="kind", signalKey="key")
    await settled_workers(cluster, 2)
    assert await endings(cluster, "in-time", "late") == ["completed", "failed"]
