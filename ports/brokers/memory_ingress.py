"""The in-process ingress stream and its reader."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ctrlflow.ports.broker import BrokerUnavailable, Delivery
from ctrlflow.ports.clock import Cancel, Clock

_IDLE_S = 1.0


@contextmanager
def expiring(future: asyncio.Future[Any], clock: Clock, seconds: float) -> Iterator[None]:
    """Give the future None once `seconds` have passed on the clock."""
    deadline = clock.now() + round(seconds * 1000)
    cancel: Cancel

    def look() -> None:
        nonlocal cancel
        if clock.now() < deadline:
            cancel = clock.call_at(deadline, look)
        elif not future.done():
            future.set_result(None)

    cancel = clock.call_at(deadline, look)
    try:
        yield
    finally:
        cancel()


class MemoryStream:
    def __init__(self, clock: Clock, capacity: int) -> None:
        self.clock = clock
        self.capacity = capacity
        self.unacked: dict[int, Delivery] = {}
        self.reader: MemoryIngress | None = None
        self._sequence = 0
        self._time_ns = 0

    def take(self, subject: str, data: bytes) -> bool:
        """Keep the message, unless the stream is full."""
        if len(self.unacked) >= self.capacity:
            return False
        self._sequence += 1
        self._time_ns = max(self._time_ns + 1, self.clock.now() * 1_000_000)
        delivery = Delivery(subject, data, self._sequence, self._time_ns, None, "")
        self.unacked[self._sequence] = delivery
        if self.reader:
            self.reader.offer(delivery)
        return True


class MemoryIngress:
    def __init__(self, stream: MemoryStream) -> None:
        self._stream = stream
        self._unread = deque(stream.unacked.values())
        self._arrival: asyncio.Future[None] | None = None
        replaced, stream.reader = stream.reader, self
        if replaced:
            replaced._stop()

    def offer(self, delivery: Delivery) -> None:
        self._unread.append(delivery)
        self._wake()

    async def fetch(self, limit: int) -> Sequence[Delivery]:
        if self._unread or self._stream.reader is not self:
            await asyncio.sleep(0)  # A caller's loop must not starve the others.
        else:
            self._arrival = asyncio.get_running_loop().create_future()
            with expiring(self._arrival, self._stream.clock, _IDLE_S):
                await self._arrival
        if self._stream.reader is not self:
            raise BrokerUnavailable("This reader of the ingress stream was closed or replaced.")
        return [self._unread.popleft() for _ in range(min(limit, len(self._unread)))]

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        if self._stream.reader is self:
            for delivery in deliveries:
                self._stream.unacked.pop(delivery.sequence, None)

    async def close(self) -> None:
        if self._stream.reader is self:
            self._stream.reader = None
            self._stop()

    def _stop(self) -> None:
        self._unread.clear()
        self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
