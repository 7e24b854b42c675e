"""The in-process broker, with all the faults that the Broker port allows."""

import asyncio
from math import inf

from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers.memory import Hub, MemoryBroker
from ctrlflow.ports.brokers.memory_ingress import MemoryStream

_ACK_WAIT_S = 30.0  # JetStream's. Without it, messages whose acks were lost could fill the stream for good


class WatchedStream(MemoryStream):
    def __init__(self, clock, limits, ledger):
        super().__init__(clock, limits)
        self._ledger = ledger
        self.takings = []  # by sequence, from 1

    def take(self, subject, data):
        taken = super().take(subject, data)
        if taken:
            self.takings.append(self._ledger.taken(subject, data))
        return taken


class Server:
    def __init__(self, clock, subjects, limits, ledger):
        self.subjects, self.limits, self.ledger = subjects, limits, ledger
        self.hub = Hub(clock)
        self.down = False
        self.stream = None
        self.wipe()

    def wipe(self):
        """Lose the disk: the ingress stream is empty, and its sequences begin again."""
        old, self.stream = (
            self.stream,
            WatchedStream(self.hub.clock, self.limits, self.ledger),
        )
        self.hub.streams[self.subjects.prefix] = self.stream
        for pattern in self.subjects.ingress:
            if old:
                self.hub.routes.remove(pattern, old)
            self.hub.routes.add(pattern, self.stream)
        for sequence in old.unacked if old else ():
            old.takings[sequence - 1].wiped = True


class BrokerLink:
    """One process's Broker."""

    max_payload = MemoryBroker.max_payload

    def __init__(self, server, process, weather):
        self.server = server
        self.weather = weather
        self.inner = MemoryBroker(server.subjects, server.limits, server.hub)
        self._process = process
        self.down = False

    @property
    def connected(self):
        return self._process.alive and not (self.down or self.server.down)

    async def travel(self):
        await asyncio.sleep(self.weather.latency())
        if not self.connected or self.weather.strikes(self.weather.broker_refusals):
            raise BrokerUnavailable("The simulated broker does not answer.")

    async def publish(self, subject, data):
        if self.connected:
            await self.inner.publish(subject, data)

    async def subscribe(self, subject, handler):
        weather, loop = self.weather, asyncio.get_running_loop()

        def hear(subject, data):
            if self.connected and not weather.strikes(weather.lost_notices):
                for _ in range(1 + weather.strikes(weather.repeated_notices)):
                    loop.call_later(weather.latency(), handler, subject, data, context=self._process.context)

        if not self.connected:
            await asyncio.sleep(0.5)  # until it gives up waiting for the server's confirmation
        return await self.inner.subscribe(subject, hear)

    async def submit(self, subject, data):
        await self.travel()
        await self.inner.submit(subject, data)
        await self.travel()

    async def publish_events(self, events):
        await asyncio.sleep(self.weather.latency())
        if self.connected:
            cut_short = self.weather.strikes(self.weather.broker_refusals)
            arrived = events[: self.weather.random.randrange(len(events))] if cut_short else events
            self.server.ledger.published(arrived)
            if not cut_short:
                return await self.travel()
        raise BrokerUnavailable("The simulated broker does not answer.")

    def read_ingress(self, epoch):
        return IngressLink(self, epoch)


class IngressLink:
    def __init__(self, link, epoch):
        self._link = link
        self._epoch = epoch
        self._reader = self._stream = None
        self._time, self._again_at = asyncio.get_running_loop().time, inf

    async def fetch(self, limit):
        link = self._link
        try:
            await link.travel()
            if self._stream is not link.server.stream or self._time() > self._again_at:
                self._again_at = inf
                self._reader, self._stream = link.inner.read_ingress(self._epoch), link.server.stream
            deliveries = await self._reader.fetch(link.weather.random.choice((1, limit, limit)))
            await link.travel()
        except BrokerUnavailable:
            self._stream = None  # all that is not acked comes again
            raise
        return deliveries

    async def ack(self, deliveries):
        if self._link.connected and not self._link.weather.strikes(self._link.weather.lost_acks):
            await self._reader.ack(deliveries)
        elif deliveries:
            self._again_at = min(self._again_at, self._time() + _ACK_WAIT_S)

    async def close(self):
        if self._reader:
            await self._reader.close()
