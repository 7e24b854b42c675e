"""The in-process ingress stream and its reader."""

import asyncio
from collections import deque
from collections.abc import Sequence

from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.broker import BrokerUnavailable, Delivery
from ctrlflow.ports.clock import Clock

_IDLE_S = 1.0


async def wait_on_clock(event: asyncio.Event, clock: Clock, seconds: float) -> None:
    deadline = clock.now() + round(seconds * 1000)
    while not event.is_set() and clock.now() < deadline:
        await clock.wait(event, deadline)


class MemoryStream:
    def __init__(self, clock: Clock, limits: Limits) -> None:
        self.clock = clock
        self.limits = limits
        self.size = 0
        self.unacked: dict[int, Delivery] = {}
        self.reader: MemoryIngress | None = None
        self._sequence = 0
        self._time_ns = 0

    def take(self, subject: str, data: bytes) -> bool:
        """Keep the message, unless the stream is full."""
        limits = self.limits
        if (
            len(self.unacked) >= limits.max_ingress_messages
            or self.size + len(data) > limits.max_ingress_bytes
        ):
            return False
        self.size += len(data)
        self._sequence += 1
        self._time_ns = max(self._time_ns + 1, self.clock.now() * 1_000_000)
        delivery = Delivery(subject, data, self._sequence, self._time_ns, None, "")
        self.unacked[self._sequence] = delivery
        if self.reader:
            self.reader.offer(delivery)
        return True


class MemoryIngress:
    def __init__(self, stream: MemoryStream, epoch: int) -> None:
        self._stream = stream
        self._epoch = epoch
        self._unread: deque[Delivery] = deque()
        self._news = asyncio.Event()
        self._began = False
        self._closed = False

    def offer(self, delivery: Delivery) -> None:
        self._unread.append(delivery)
        self._news.set()

    async def fetch(self, limit: int) -> Sequence[Delivery]:
        stream = self._stream
        # A deposed reader gives way. A new one does not: epochs start again with a new database.
        deposed = self._began and stream.reader and stream.reader._epoch > self._epoch
        if stream.reader is not self and not (self._closed or deposed):
            if stream.reader:
                stream.reader._detach()
            stream.reader, self._unread, self._began = self, deque(stream.unacked.values()), True
        if self._unread or stream.reader is not self:
            await asyncio.sleep(0)  # A caller's loop must not starve the others.
        else:
            self._news.clear()
            await wait_on_clock(self._news, stream.clock, _IDLE_S)
        if stream.reader is not self:
            raise BrokerUnavailable("This reader of the ingress stream was closed or replaced.")
        return [self._unread.popleft() for _ in range(min(limit, len(self._unread)))]

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        if self._stream.reader is self:
            for delivery in deliveries:
                if self._stream.unacked.pop(delivery.sequence, None):
                    self._stream.size -= len(delivery.data)

    def retire(self) -> None:
        self._closed = True
        if self._stream.reader is self:
            self._detach()

    async def close(self) -> None:
        self.retire()

    def _detach(self) -> None:
        self._stream.reader = None
        self._unread.clear()
        self._news.set()
