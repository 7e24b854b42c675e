import asyncio

import nats
import pytest

from ctrlflow.ops.lab.nats import HERE
from ctrlflow.ports.broker import BrokerUnavailable
from tests.support.nats import NatsCluster, connected, eventually, read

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


async def test_a_cluster_of_two_gets_one_replica(tmp_path):
    with NatsCluster(tmp_path, places=[HERE, HERE]) as cluster:
        async with connected(cluster.url) as worker:
            await worker.create_streams()
        assert (await stream_info(cluster.nodes[0].url, "CTRLFLOW_EVENTS")).config.num_replicas == 1
