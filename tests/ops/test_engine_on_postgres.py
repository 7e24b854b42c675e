"""Engines on the many-host store: through a restart of the database, and on a NATS cluster."""

import asyncio
from collections import Counter
from contextlib import aclosing
from functools import partial

import nats
import pytest

from ctrlflow import Client, Engine
from ctrlflow.ops.doctor import examine
from ctrlflow.ops.lab.postgres import PostgresServer
from ctrlflow.ops.settings import read_settings
from tests.support.nats import NatsCluster, eventually, until
from tests.support.stores import empty_store, once, opened
from tests.support.xnl import flow, write

STEPS = """
async def step(runtime, input, config):
    await runtime.services(runtime.run_id, runtime.path)
    return input
"""
BODY = """
<Run #before { src = "vfs://./steps.py#step" }>
<ExternalJob #job { signalKind = "job" signalKey = "done" }>
<Timer #rest { durationMs = 1 }>
<Run #after { src = "vfs://./steps.py#step" }>
"""
IDS = [f"order-{n}" for n in range(30)]
ONCE_EACH = Counter((id, path) for id in IDS for path in ("before", "after"))


@pytest.fixture
def bundle(tmp_path):
    write(tmp_path / "order", {"manifest.xnl": flow(BODY), "steps.py": STEPS})
    return tmp_path / "order"


async def finish_all(client):
    signals = (partial(client.signal, id, "job", "done", id, signal_id="once") for id in IDS)
    await asyncio.gather(*map(eventually, signals))
    assert [(await client.result(id)).output for id in IDS] == IDS


async def test_steps_that_end_while_the_database_is_down_are_not_repeated(tmp_path, bundle):
    calls, crashed = Counter(), asyncio.Event()

    async def note(*call):
        calls[call] += 1
        await crashed.wait()

    async with PostgresServer() as server, opened(server.url) as store:
        options = {"store": server.url, "data": tmp_path / "data", "services": note, "lease": 600}
        async with Engine(bundle, **options) as one, Engine(**options):
            await once(lambda: shared_evenly(store))
            await asyncio.gather(*(one.start("t.Flow", id=id) for id in IDS))
            await until(lambda: len(calls) == len(IDS))
            before = await store.members()
            await server.crash()
            crashed.set()
            await server.start()
            await finish_all(one)
            assert await store.members() == before
    assert calls == ONCE_EACH


async def shared_evenly(store):
    return [len(set(member.partitions) - {-1}) for member in await store.members()] == [32, 32]


async def test_two_engines_share_the_runs_on_a_replicated_cluster(tmp_path, bundle):
    calls, ended = [Counter(), Counter()], set()
    url = await empty_store("postgres", tmp_path)

    def engine(number, *paths):
        async def note(*call):
            calls[number][call] += 1

        return Engine(
            *paths, nats=cluster.nodes[number].url, store=url, data=tmp_path / "data", services=note
        )

    async def hear(message):
        ended.add(message.subject.split(".")[3])

    with NatsCluster(tmp_path) as cluster:
        async with (
            engine(0, bundle),
            opened(url) as store,
            Client(nats=cluster.nodes[2].url) as client,
            await nats.connect(cluster.nodes[2].url) as plain,
        ):
            await plain.subscribe("ctrlflow.events.run.*.completed", cb=hear)
            async with engine(1):
                await once(lambda: shared_evenly(store))
                for id in IDS:
                    await plain.publish(f"ctrlflow.start.{id}", b'{"flow": "t.Flow"}')
                await until(lambda: (calls[0] + calls[1]).total() == len(IDS))
                async with aclosing(examine(read_settings({"nats": cluster.url, "store": url}))) as findings:
                    assert [
                        each async for each in findings if each.status != "ok" and each.check != "disk"
                    ] == []
            await finish_all(client)
            await until(lambda: ended == set(IDS))
            for name in ("CTRLFLOW_INGRESS", "CTRLFLOW_EVENTS"):
                info = await plain.jsm(timeout=30).stream_info(name)
                assert (info.config.num_replicas, len(info.cluster.replicas)) == (3, 2)
    assert all(calls)
    assert calls[0] + calls[1] == ONCE_EACH
