"""The one reader of the ingress stream: it commits what senders publish to mailboxes, and then acks."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from ctrlflow.actors.host.batch import Batch
from ctrlflow.actors.host.host import Host
from ctrlflow.actors.host.markers import Marker
from ctrlflow.actors.host.outage import patiently
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.messages import Message, Origin, Receipt
from ctrlflow.definitions.outside import check_traceparent, read_outside
from ctrlflow.definitions.values import encode
from ctrlflow.ports.broker import Delivery
from ctrlflow.ports.store import INGRESS, NO_FAMILY, RETRY_S, IngressCursor

_PER_FETCH = 500
_COUNT_EVERY = 5_000  # messages, between looks at how full the mailboxes are


class IngressReader:
    def __init__(self, epoch: int, host: Host, around: Surroundings) -> None:
        self._epoch = epoch
        self._host = host
        self._around = around
        self._cursor = IngressCursor(0, 0)
        self._room = self._room_bytes = 0
        self.asking_since: float | None = None  # a broker that can be reached answers within a second or so

    async def run(self) -> None:
        self._cursor = await patiently("read the store", self._around.store.ingress_cursor)
        stream = self._around.broker.read_ingress(self._epoch)
        try:
            while True:
                await self._wait_for_room()
                self.asking_since = asyncio.get_running_loop().time()
                deliveries = await patiently(
                    "read the ingress", partial(stream.fetch, min(_PER_FETCH, self._room))
                )
                self.asking_since = None
                await self._commit(deliveries)
                await stream.ack(deliveries)
        finally:
            self.asking_since, self._room = None, 0
            await stream.close()

    async def _wait_for_room(self) -> None:
        """Full mailboxes leave messages in the stream, which in turn refuses senders when it is full."""
        limits = self._around.limits
        while min(self._room, self._room_bytes) <= 0:
            waiting, size = await patiently("read the store", self._around.store.mail_size)
            self._room = min(limits.max_mailbox_messages - waiting, _COUNT_EVERY)
            self._room_bytes = limits.max_mailbox_bytes - size
            if min(self._room, self._room_bytes) <= 0:
                await asyncio.sleep(RETRY_S)

    async def _commit(self, deliveries: Sequence[Delivery]) -> None:
        markers, fresh = [], []
        for delivery in deliveries:
            if delivery.subject == self._around.subjects.marker:
                markers.append(delivery.data)
            # A stream that was made anew uses the same sequences again, but at later times.
            elif delivery.sequence > self._cursor.sequence or delivery.time_ns > self._cursor.time_ns:
                # Times go back when the stream gets a leader whose clock is behind.
                self._cursor = IngressCursor(delivery.sequence, max(delivery.time_ns, self._cursor.time_ns))
                fresh.append(delivery)
        if fresh:
            self._room -= len(fresh)
            self._room_bytes -= sum(len(delivery.data) for delivery in fresh)
            await self._host.commit_with(partial(self._post, fresh))
        for data in markers:
            with suppress(ValueError):
                marker = msgspec.json.decode(data, type=Marker)
                if marker.receipt_to.startswith(self._around.subjects.replies("")):
                    await self._around.broker.publish(marker.receipt_to, encode(Receipt(marker.id)))

    def _post(self, deliveries: Sequence[Delivery], batch: Batch) -> None:
        around = self._around
        for delivery in deliveries:
            id = around.ids.new()
            try:
                kind, to, body = read_outside(delivery.subject, delivery.data, around.subjects, around.limits)
            except CtrlflowError as error:
                batch.bury(id, delivery.subject, delivery.data, error, INGRESS)
                continue
            origin = Origin(traceparent=check_traceparent(delivery.traceparent))
            at, family = delivery.time_ns // 1_000_000, to if kind == "run" else NO_FAMILY
            batch.arrivals.append(Message(id, kind, to, at, body, family, origin))
        batch.changes.ingress = self._cursor
