import asyncio
import time

import nats
import pytest

from ctrlflow.ops.lab.nats import HERE
from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers.nats import streams
from tests.support.nats import NatsCluster, connected, eventually, read, refusal

EVENT = ("ctrlflow.events.run.a.started", b"")


async def stream_info(url, name):
    async with await nats.connect(url) as plain:
        return await plain.jsm(timeout=30).stream_info(name)


async def test_streams_outlive_the_node_that_leads_them_and_that_we_use(tmp_path):
    with NatsCluster(tmp_path) as cluster:
        async with connected(cluster.url) as first, connected(cluster.nodes[1].url) as second:
            await asyncio.gather(first.create_streams(), second.create_streams())
        info = await stream_info(cluster.nodes[0].url, "CTRLFLOW_INGRESS")
        assert info.config.num_replicas == 3
        leader = cluster.nodes.pop(int(info.cluster.leader[1:]))
        cluster.nodes.append(leader)
        async with connected(leader.url) as worker:  # It learns of the other two from this one.
            reader = worker.read_ingress(1)
            for number in range(10):
                await worker.submit("ctrlflow.signal.a", b"%d" % number)
            await worker.publish_events([EVENT] * 100)
            with pytest.raises(BrokerUnavailable, match="503"):
                await worker.publish_events([("no.stream.takes.this", b""), EVENT])
            firsts = {int(each.data): None for each in await read(reader, 3, limit=1)}
            leader.kill()
            await eventually(lambda: worker.submit("ctrlflow.signal.a", b"10"))
            await eventually(lambda: worker.publish_events([EVENT] * 100))
            while 10 not in firsts:
                firsts.update({int(each.data): None for each in await read(reader, 1)})
        assert list(firsts) == list(range(11))
        assert (await stream_info(cluster.nodes[0].url, "CTRLFLOW_EVENTS")).state.messages >= 200


async def test_a_clusters_ingress_is_read_from_its_leader_with_no_consumer(tmp_path):
    with NatsCluster(tmp_path) as cluster:
        async with connected(cluster.url) as worker, await nats.connect(cluster.nodes[1].url) as plain:
            await worker.create_streams()
            jetstream = plain.jetstream(timeout=30)
            await jetstream.publish("ctrlflow.signal.a", b"", headers={"traceparent": "00-ab"})
            await worker.submit("ctrlflow.signal.a", b"x" * worker.max_payload)
            for number in range(3, 101):
                await worker.submit("ctrlflow.signal.a", b"%d" % number)
            reader = worker.read_ingress(1)
            got = await read(reader, 100, limit=50)
            assert [each.sequence for each in got] == list(range(1, 101))
            assert (got[0].traceparent, len(got[1].data), got[99].data) == (
                "00-ab",
                worker.max_payload,
                b"100",
            )
            assert 0 < time.time_ns() - got[0].time_ns < 120e9

            await reader.ack([each for each in got if each.sequence % 7])
            while (state := (await jetstream.stream_info("CTRLFLOW_INGRESS")).state).messages > 14:
                await reader.fetch(1)
            assert state.consumer_count == 0
            reader = worker.read_ingress(2)
            unacked = await read(reader, 14)
            assert unacked == got[6::7]

            # Sequences start again in a new stream, and acks from the old one must not delete them.
            await jetstream.delete_stream("CTRLFLOW_INGRESS")
            for _ in range(101):
                await eventually(lambda: worker.submit("ctrlflow.signal.a", b"new"))
            await reader.ack(unacked)
            assert [each.sequence for each in await read(reader, 101)][:101] == list(range(1, 102))


async def test_a_late_node_does_not_leave_the_streams_unreplicated(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_JOINING_S", 0)
    cluster = NatsCluster(tmp_path)
    late = cluster.nodes[2].start()
    late.kill()  # it has its port now
    with cluster.nodes[0], cluster.nodes[1]:
        async with connected(cluster.url) as worker:
            assert "Start all the cluster's servers" in (await refusal(worker.create_streams())).message
            with late:
                await eventually(worker.create_streams)
                assert (await stream_info(late.url, "CTRLFLOW_INGRESS")).config.num_replicas == 3


async def test_a_cluster_of_two_gets_one_replica(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_JOINING_S", 0)
    with NatsCluster(tmp_path, places=[HERE, HERE]) as cluster:
        async with connected(cluster.url) as worker:
            await worker.create_streams()
        assert (await stream_info(cluster.nodes[0].url, "CTRLFLOW_EVENTS")).config.num_replicas == 1
