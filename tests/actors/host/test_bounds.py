"""Every queue has a size, and what does not fit waits where it is safe."""

import asyncio

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from tests.simulation.stories import endings, runs_in, settled_workers, start, steps, story, waiting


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
    residents = (await only.worker.term()).host.residents
    await cluster.until(lambda: not list(residents), within_s=10)
    await cluster.send("signal", "run", signalKind="kind", signalKey="key")
    assert await endings(cluster, "run") == ["completed"]
