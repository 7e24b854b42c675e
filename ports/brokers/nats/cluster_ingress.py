"""Reads the ingress stream of a cluster in order, by asking its leader for each message and then deleting it.

A consumer is cheaper, but on a cluster of nats-server 2.9.10 it fails in two ways. It may read a replica that
was once a leader cut off from the rest, and has other messages under the sequences that were acknowledged
meanwhile. And a node that was down when a consumer was deleted keeps it, unlisted, and refuses all new ones.
Purging would be cheaper than deleting, but a node that restarts replays a purge without its bound.
"""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from ctrlflow.definitions.limits import MIB
from ctrlflow.ports.broker import BrokerUnavailable, Delivery
from ctrlflow.ports.brokers.nats.connection import Connection
from ctrlflow.ports.brokers.nats.ingress import IDLE_S, traceparent_of
from ctrlflow.ports.brokers.nats.link import Link
from ctrlflow.ports.brokers.nats.streams import STREAM_NOT_FOUND, JetStreamError, Streams, call_api
from ctrlflow.ports.brokers.nats.wire import Message

_NO_MESSAGE = 10037
_FIRST_PAUSE_S = 0.001
_LONGEST_PAUSE_S = 0.02
_ASKED_BYTES = 32 * MIB  # with its base64, still less than the server will buffer for us
_FETCH_BYTES = 8 * MIB
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Stored(msgspec.Struct):
    subject: str
    seq: int
    time: datetime
    hdrs: bytes = b""
    data: bytes = b""


class ClusterIngress:
    """Two readers do each other no harm: each deletes only what it has committed."""

    def __init__(self, link: Link, streams: Streams) -> None:
        self._link = link
        self._streams = streams
        self._reading: tuple[Connection, str] | None = None  # with the time at which the stream was made
        self._next = 0
        self._acked: list[int] = []
        self._closed = False

    async def fetch(self, limit: int) -> Sequence[Delivery]:
        if self._closed:
            await asyncio.sleep(0)  # A caller's loop must not starve the others.
            raise BrokerUnavailable("This reader of the ingress stream was closed or replaced.")
        connection = await self._link.ready(IDLE_S)
        try:
            last = await self._take_bearings(connection)
            deliveries = await self._read(connection, last, limit)
            if deliveries and deliveries[-1].sequence > last:  # it may have been made anew while we waited
                await self._streams.confirm(connection)
        except BrokerUnavailable as error:
            self._reading = None
            if isinstance(error, JetStreamError) and error.number == STREAM_NOT_FOUND:
                await self._streams.restore(connection)
            raise
        # After a quiet second, look from the beginning: a deletion may have been lost.
        self._next = deliveries[-1].sequence + 1 if deliveries else 0
        return deliveries

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        """The next fetch deletes them, once it knows that the sequences still mean the same messages."""
        self._acked += [delivery.sequence for delivery in deliveries]

    def retire(self) -> None:
        self._closed = True

    async def close(self) -> None:
        self.retire()

    async def _take_bearings(self, connection: Connection) -> int:
        """Returns the stream's last sequence."""
        info = await call_api(connection, f"STREAM.INFO.{self._streams.ingress}")
        await self._streams.confirm(connection, info["config"])
        first, last = info["state"]["first_seq"], int(info["state"]["last_seq"])
        acked, self._acked = self._acked, []
        if self._reading != (connection, info["created"]) or last < self._next - 1:
            self._reading, self._next = (connection, info["created"]), 0
        elif acked and connection.is_open:
            subject = f"$JS.API.STREAM.MSG.DELETE.{self._streams.ingress}"
            await connection.wire.publish_all(
                [(subject, b'{"seq":%d,"no_erase":true}' % sequence) for sequence in acked]
            )
        self._next = max(self._next, first, 1)
        return last

    async def _read(self, connection: Connection, last: int, limit: int) -> list[Delivery]:
        loop = asyncio.get_running_loop()
        until, pause = loop.time() + IDLE_S, _FIRST_PAUSE_S
        deliveries: list[Delivery] = []
        wanted, size = self._next, 0
        while not deliveries or (wanted <= last and len(deliveries) < limit and size < _FETCH_BYTES):
            width = min(last - wanted + 1, limit - len(deliveries), _ASKED_BYTES // connection.max_payload)
            starts = range(wanted, wanted + max(width, 1))
            answers = await asyncio.gather(*(self._first_from(connection, start) for start in starts))
            for start, found in zip(starts, answers, strict=True):
                # Only an answer that covers the very next sequence shows that nothing lies in between.
                if found and start <= wanted <= found.sequence:
                    deliveries.append(found)
                    wanted, size = found.sequence + 1, size + len(found.data)
            if wanted == starts[0]:
                if deliveries or loop.time() >= until:
                    break
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S)
        return deliveries

    async def _first_from(self, connection: Connection, start: int) -> Delivery | None:
        call = f"STREAM.MSG.GET.{self._streams.ingress}"
        try:
            answer = await call_api(connection, call, {"seq": start, "next_by_subj": ">"})
        except JetStreamError as error:
            if error.number == _NO_MESSAGE:
                return None
            raise
        stored = msgspec.convert(answer["message"], _Stored)
        # The server's JSON stands in for bytes that are not UTF-8. This has the id refused, as they would be.
        subject = stored.subject.replace("\N{REPLACEMENT CHARACTER}", "%FF")
        time_ns = (stored.time - _EPOCH) // timedelta(microseconds=1) * 1000
        trace = traceparent_of(Message(subject, "", stored.hdrs, b""))
        return Delivery(subject, stored.data, stored.seq, time_ns, trace, "")
