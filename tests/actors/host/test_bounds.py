"""Every queue has a size, and what does not fit waits where it is safe."""

import asyncio
from itertools import islice
from unittest.mock import patch

import pytest

from ctrlflow.actors.host import residents
from ctrlflow.definitions import plan
from ctrlflow.definitions.errors import CtrlflowError
from tests.simulation.stories import endings, runs_in, settled_workers, start, steps, story, waiting
from tests.support.random_flows import flow_of


@story(max_mailbox_messages=5, max_ingress_messages=10)
async def test_full_mailboxes_fill_the_ingress_which_then_refuses_the_sender(cluster):
    _, sleeper = await settled_workers(cluster, 2)
    await cluster.deploy(steps("t.Flow", 0.1))
    sleeper.freeze(10)
    taken = []
    with pytest.raises(CtrlflowError) as refusal:
        for run in runs_in(sleeper.partitions[0]):
            await cluster.send("start", run, flow="t.Flow")
            taken.append(run)
            await asyncio.sleep(0.1)
    assert refusal.value.code == "ingress-full"
    assert (len(taken), sum((await cluster.store.backlog()).values())) == (15, 5)
    assert await endings(cluster, *taken) == ["completed"] * 15


@story(max_active_runs=2)
async def test_runs_past_the_limit_wait_their_turn_in_the_store(cluster):
    [only] = await settled_workers(cluster, 1)
    runs = [f"run{n}" for n in range(7)]
    await start(cluster, steps("t.Flow", 1), *runs)
    await asyncio.sleep(0.5)
    assert len(list((await only.worker.term()).host.residents)) == 2
    for begun in (2, 4, 6, 7):
        assert [run for _, run, _ in cluster.ledger.steps] == runs[:begun]
        await asyncio.sleep(1)


@story()
async def test_a_waiting_run_leaves_memory(cluster):
    [only] = await settled_workers(cluster, 1)
    await start(cluster, waiting("t.Flow"), "run")
    in_memory = (await only.worker.term()).host.residents
    await cluster.until(lambda: not list(in_memory), within_s=10)
    await cluster.send("signal", "run", signalKind="kind", signalKey="key")
    assert await endings(cluster, "run") == ["completed"]


@story(max_mailbox_bytes=50_000, max_ingress_bytes=100_000)
async def test_a_few_large_messages_fill_them_too(cluster):
    _, sleeper = await settled_workers(cluster, 2)
    await cluster.deploy(waiting("t.Flow"))
    sleeper.freeze(10)
    taken = []
    with pytest.raises(CtrlflowError, match="ingress-full"):
        for run in islice(runs_in(sleeper.partitions[0]), 20):
            await cluster.send("start", run, flow="t.Flow", input="x" * 20_000)
            taken.append(run)
            await asyncio.sleep(0.1)
    assert (len(taken), (await cluster.store.mail_size())[0]) == (7, 3)
    await cluster.until(lambda: all(run in cluster.ledger.histories for run in taken))


@story()
async def test_a_wide_run_is_not_read_again_for_each_signal_while_there_is_room(cluster):
    [only] = await settled_workers(cluster, 1)
    lanes = [plan.Arm(f"l{n}", (plan.ExternalJob(f"w{n}", "kind", str(n), None),)) for n in range(200)]
    await start(cluster, flow_of("t.Wide", [plan.Parallel("all", tuple(lanes))]), "a", "b")
    in_memory = (await only.worker.term()).host.residents

    async def answer(run, key):
        await asyncio.sleep(5)
        await cluster.send("signal", run, signalKind="kind", signalKey=str(key))
        await asyncio.sleep(5)
        return list(in_memory)

    with patch.object(residents, "_MOST_WEIGHT", 300):
        [first] = await answer("a", 0)
        assert await answer("a", 1) == [first]
        assert [each.id for each in await answer("b", 0)] == ["b"]
    await cluster.until(lambda: not list(in_memory))
