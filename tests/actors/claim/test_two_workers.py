"""A claim and its run on different workers, over real NATS."""

import asyncio
import json
from contextlib import AsyncExitStack

import nats
import pytest

from ctrlflow import Engine
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.messages import PARTITIONS, claim_id, partition_of
from ctrlflow.ports.clock import SystemClock
from ctrlflow.ports.store import INGRESS
from tests.support.nats import NatsServer, until
from tests.support.stores import DATABASES, HOUR_MS, empty_store, once
from tests.support.world import VirtualClock
from tests.support.xnl import flow, write

JOB = """<ExternalJob #paid {
  signalKind = "pay" signalKey = "input://key" correlate = true until = "input://until"
}>"""


@pytest.mark.parametrize("database", DATABASES)
async def test_a_callback_in_time_wins_though_the_worker_of_its_claim_is_behind(database, tmp_path):
    write(tmp_path, {"flow.xnl": flow(JOB)})
    store, clock = await empty_store(database, tmp_path), VirtualClock()
    clock.advance(SystemClock().now() - clock.now())  # the broker's clock is real
    async with AsyncExitStack() as stack:
        server = stack.enter_context(NatsServer(tmp_path / "nats"))
        engines = [Engine(tmp_path / "flow.xnl", nats=server.url, store=store, data=tmp_path) for _ in "ab"]
        for engine in engines:
            engine._clock = clock
            await stack.enter_async_context(engine)
        client, sender = engines[0], await stack.enter_async_context(await nats.connect(server.url))
        prompt, behind = [await engine._station.worker.term() for engine in engines]
        await until(lambda: len(behind.held) == PARTITIONS // 2)
        assert INGRESS in prompt.held
        ids = [
            id
            for id in map(str, range(40))
            if partition_of(id) in prompt.held and partition_of(claim_id("pay", id)) in behind.held
        ]
        for id in ids:
            await client.start("t.Flow", {"key": id, "until": timestamp(clock.now() + HOUR_MS)}, id=id)
        await once(lambda: client._station.around.store.is_quiet(clock.now()))

        async with behind.host.between_turns:
            for id in ids[1:]:
                body = {"signalKind": "pay", "signalKey": id, "payload": id}
                await sender.jetstream().publish("ctrlflow.correlate", json.dumps(body).encode())
            clock.advance(2 * HOUR_MS)
            assert (await client.result(ids[0], timeout=0.3)).status == "waiting"
        runs = await asyncio.gather(*map(client.result, ids))
    assert [run.output for run in runs[1:]] == ids[1:] != []
    assert runs[0].fault["code"] == "timeout"
