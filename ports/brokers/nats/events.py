"""Publishes events, confirmed by the batch."""

from collections.abc import Iterator, Sequence

import msgspec

from ctrlflow.definitions.limits import MIB
from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers.nats.connection import Connection
from ctrlflow.ports.brokers.nats.link import Link
from ctrlflow.ports.brokers.nats.streams import (
    STREAM_NOT_FOUND,
    TIMEOUT_S,
    JetStreamError,
    Streams,
    call_api,
)
from ctrlflow.ports.brokers.nats.wire import Message

Events = Sequence[tuple[str, bytes]]

# Newer servers drop messages once 10,000 are queued for one stream, from all publishers together.
_BATCH_EVENTS = 1000
_BATCH_BYTES = 4 * MIB


class _Refusal(msgspec.Struct):
    description: str = ""


class _Ack(msgspec.Struct):
    seq: int = 0
    error: _Refusal | None = None


_read_ack = msgspec.json.Decoder(_Ack).decode


def stored_at(reply: Message) -> int | str:
    """The sequence at which a stream stored the message, or why it did not."""
    try:
        ack = _read_ack(reply.data)
    except msgspec.DecodeError:
        return f"status {reply.status}" if reply.status else "something other than a stream answered"
    return ack.error.description if ack.error else ack.seq or "something other than a stream answered"


class EventPublisher:
    def __init__(self, link: Link, streams: Streams) -> None:
        self._link = link
        self._streams = streams
        self._known: tuple[Connection, int] | None = None  # a sequence that the stream has reached

    async def publish(self, events: Events) -> None:
        for batch in _batches(events):
            try:
                await self._confirm(await self._link.ready(TIMEOUT_S), batch)
            except BaseException:
                self._known = None
                raise

    async def _confirm(self, connection: Connection, batch: Events) -> None:
        known = self._known
        before = known[1] if known and known[0] is connection else await self._last_sequence(connection)
        # One server stores what one connection sends in order, so the last one's acknowledgement covers
        # all. A cluster can lose the middle of a batch between servers, and other workers' events would
        # hide that from the count, so there each is acknowledged.
        subject, data = batch[-1]
        reply = await connection.ask(
            subject, data, TIMEOUT_S, after=batch[:-1], ack_each=connection.wire.clustered
        )
        outcome = stored_at(reply)
        if isinstance(outcome, str) or outcome < before + len(batch):
            cause = outcome if isinstance(outcome, str) else "some went missing"
            raise BrokerUnavailable(
                f"The stream {self._streams.events} did not take all {len(batch)} events: {cause}. "
                "Send them again."
            )
        self._known = connection, outcome

    async def _last_sequence(self, connection: Connection) -> int:
        call = f"STREAM.INFO.{self._streams.events}"
        try:
            info = await call_api(connection, call)
        except JetStreamError as error:
            if error.number != STREAM_NOT_FOUND:
                raise
            await self._streams.restore(connection)
            info = await call_api(connection, call)
        return int(info["state"]["last_seq"])


def _batches(events: Events) -> Iterator[Events]:
    start = size = 0
    for end, (_, data) in enumerate(events, 1):
        size += len(data)
        if size >= _BATCH_BYTES or end - start == _BATCH_EVENTS or end == len(events):
            yield events[start:end]
            start, size = end, 0
