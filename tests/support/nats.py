"""Real nats-server processes on loopback, and ways to wait on a broker, for tests."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ops.lab.nats import NatsCluster as NatsCluster
from ctrlflow.ops.lab.nats import NatsServer as NatsServer
from ctrlflow.ports.brokers.nats import NatsBroker


async def refusal(call):
    """The CtrlflowError that the call must raise."""
    with pytest.raises(CtrlflowError) as caught:
        await call
    return caught.value


async def eventually(attempt):
    """The result of the first attempt that is not refused."""
    async with asyncio.timeout(60):
        while True:
            with suppress(CtrlflowError):
                return await attempt()
            await asyncio.sleep(0.02)


async def read(ingress, count, limit=100):
    """At least `count` deliveries, through any outage."""
    got = []
    async with asyncio.timeout(60):
        while len(got) < count:
            batch = await eventually(lambda: ingress.fetch(limit))
            assert len(batch) <= limit
            got += batch
    return got


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@asynccontextmanager
async def connected(url, limits=None, **options):
    broker = await NatsBroker.connect(url, Subjects(), limits or Limits(), **options)
    try:
        yield broker
    finally:
        await broker.close()


async def refused_connection(url, **options):
    return await refusal(NatsBroker.connect(url, Subjects(), Limits(), **options))
