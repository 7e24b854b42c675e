"""The reader's cursor tells what comes again from what is new."""

import asyncio
from types import SimpleNamespace

from tests.simulation.stories import endings, settled_workers, start, story, waiting


def kept(cluster, run):
    return [event.data["signalKey"] for event in cluster.ledger.histories[run] if event.what == "signal.kept"]


@story()
async def test_what_was_committed_and_not_acked_is_not_taken_again(cluster):
    reader, _ = await settled_workers(cluster, 2)
    await start(cluster, waiting("t.Flow"), "run")
    cluster.weather.lost_acks = 1
    await cluster.send("signal", "run", signalKind="other", signalKey="a")
    await cluster.until(lambda: kept(cluster, "run"))
    reader.kill()
    await cluster.send("signal", "run", signalKind="other", signalKey="b")
    await asyncio.sleep(2)
    assert kept(cluster, "run") == ["a", "b"]


@story()
async def test_nor_is_it_when_a_new_stream_leader_s_clock_is_behind(cluster):
    reader, _ = await settled_workers(cluster, 2)
    await start(cluster, waiting("t.Flow"), "run")
    cluster.weather.lost_acks = 1
    await cluster.send("signal", "run", signalKind="other", signalKey="a")
    stream = cluster.server.stream
    stream.clock, stream._time_ns = (
        SimpleNamespace(now=lambda: cluster.clock.now() - 2000, wait=stream.clock.wait),
        0,
    )
    await cluster.send("signal", "run", signalKind="other", signalKey="b")
    stream.clock = cluster.clock
    await cluster.until(lambda: len(kept(cluster, "run")) == 2)
    reader.kill()
    await asyncio.sleep(2)
    assert kept(cluster, "run") == ["a", "b"]


@story()
async def test_a_wiped_broker_s_sequences_are_not_taken_for_old_ones(cluster):
    await settled_workers(cluster, 1)
    await start(cluster, waiting("t.Flow"), "a", "b", "c")
    cluster.server.wipe()
    await cluster.send("signal", "a", signalKind="kind", signalKey="key")
    assert await endings(cluster, "a") == ["completed"]
