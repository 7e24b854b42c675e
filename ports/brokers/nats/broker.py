"""The Broker port on a NATS server or cluster."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB, Limits
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ports.broker import BrokerUnavailable, Ingress, Owner, Unsubscribe
from ctrlflow.ports.brokers import refusals
from ctrlflow.ports.brokers.access import NatsAccess
from ctrlflow.ports.brokers.nats.cluster_ingress import ClusterIngress
from ctrlflow.ports.brokers.nats.connection import NO_RESPONDERS, Connection
from ctrlflow.ports.brokers.nats.events import EventPublisher, stored_at
from ctrlflow.ports.brokers.nats.ingress import NatsIngress
from ctrlflow.ports.brokers.nats.link import Link
from ctrlflow.ports.brokers.nats.requests import Responder, request
from ctrlflow.ports.brokers.nats.streams import TIMEOUT_S, Streams
from ctrlflow.ports.brokers.nats.wire import Message
from ctrlflow.ports.brokers.serving import Answerer, Serving

_MAX_UNSENT_BYTES = 64 * MIB
_NO_FILES = NatsAccess()
_ELECTION_S = 10.0
_CONFIRM_S = 1.0


class NatsBroker:
    def __init__(self, link: Link, subjects: Subjects, limits: Limits, replicas: int | None) -> None:
        self._link = link
        self._limits = limits
        self._streams = Streams(link, subjects, limits, replicas)
        self._events = EventPublisher(link, self._streams)
        self._reader: NatsIngress | ClusterIngress | None = None
        self._servers: dict[Serving, Unsubscribe] = {}
        self._is_worker = False
        self._restoring: asyncio.Task[None] | None = None
        link.on_reconnect = self._on_reconnect

    @classmethod
    async def connect(
        cls,
        url: str,
        subjects: Subjects,
        limits: Limits,
        access: NatsAccess = _NO_FILES,
        replicas: int | None = None,
    ) -> Self:
        """`url` may list servers, with commas. New streams get `replicas`, or 3 on a cluster that can."""
        # Senders must be able to read _INBOX for their acknowledgements, so whoever may keeps out of it.
        link = Link(url, access, inboxes=(f"{subjects.prefix}.internal.inbox", "_INBOX"))
        await link.open()
        return cls(link, subjects, limits, replicas)

    @property
    def max_payload(self) -> int:
        return self._link.connection.max_payload

    async def create_streams(self, owner: Owner | None = None) -> None:
        self._streams.owner = owner
        await self._streams.create()
        self._is_worker = True

    async def publish(self, subject: str, data: bytes) -> None:
        connection = self._link.connection
        try:
            if connection.wire.pending_data_size < _MAX_UNSENT_BYTES:
                await connection.tell(subject, data)
        except CtrlflowError:
            pass

    async def subscribe(self, subject: str, handler: Callable[[str, bytes], None]) -> Unsubscribe:
        return await self._link.subscribe(subject, "", lambda message: handler(message.subject, message.data))

    async def submit(self, subject: str, data: bytes) -> None:
        connection = await self._link.ready(TIMEOUT_S)
        reply = await connection.ask(subject, data, TIMEOUT_S)
        if reply.status == NO_RESPONDERS and self._is_worker:
            await self._streams.restore(connection)
            reply = await connection.ask(subject, data, TIMEOUT_S)
        if reply.status == NO_RESPONDERS and connection.wire.clustered:
            reply = await self._submit_after_election(connection, subject, data)
        if reply.status == NO_RESPONDERS:
            raise refusals.no_ingress(subject)
        outcome = stored_at(reply)
        if isinstance(outcome, str):
            if any(cause in outcome for cause in ("maximum messages", "maximum bytes", "limits exceeded")):
                raise refusals.ingress_full()
            raise BrokerUnavailable(
                f"The ingress stream at {connection.address.url} did not take the message: {outcome}. "
                "Check the server's log and disk, and send it again."
            )

    async def _submit_after_election(self, connection: Connection, subject: str, data: bytes) -> Message:
        """A stream between leaders looks like no stream. No responders means not stored, so ask again."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _ELECTION_S
        while True:
            await asyncio.sleep(0.1)
            reply = await connection.ask(subject, data, TIMEOUT_S)
            if reply.status != NO_RESPONDERS or loop.time() > deadline:
                return reply

    def read_ingress(self, epoch: int) -> Ingress:
        if self._reader:
            self._reader.retire()
        if self._link.connection.wire.clustered:
            self._reader = ClusterIngress(self._link, self._streams)
        else:
            self._reader = NatsIngress(self._link, self._streams, epoch)
        return self._reader

    async def publish_events(self, events: Sequence[tuple[str, bytes]]) -> None:
        await self._events.publish(events)

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes:
        return await request(self._link, self._limits, subject, data, timeout)

    async def serve(self, subject: str, handler: Answerer) -> Unsubscribe:
        async def answer(subject: str, data: bytes) -> bytes:
            if self._restoring and not self._restoring.done():  # the streams may be another's by now
                await asyncio.wait([self._restoring], timeout=_CONFIRM_S)
            if self._streams.displaced:
                return refusals.as_reply(self._streams.displaced)
            return await handler(subject, data)

        serving = Serving(answer, self._limits)
        stop_hearing = await self._link.subscribe(
            subject, "workers", Responder(self._link, serving).on_request
        )

        async def unsubscribe() -> None:
            self._servers.pop(serving, None)
            await stop_hearing()
            await serving.cancel()

        self._servers[serving] = unsubscribe
        return unsubscribe

    async def close(self) -> None:
        self._is_worker = False
        if self._restoring:
            self._restoring.cancel()
        for unsubscribe in list(self._servers.values()):
            await unsubscribe()
        if self._reader:
            await self._reader.close()
        await self._link.close()

    def _on_reconnect(self) -> None:
        if self._restoring:
            self._restoring.cancel()
        if self._is_worker:
            self._restoring = asyncio.create_task(self._restore_streams(self._link.connection))

    async def _restore_streams(self, connection: Connection) -> None:
        """The server may have come back without its disk, and senders need the stream at once."""
        while connection.is_open and not self._streams.displaced:
            with suppress(CtrlflowError):
                return await self._streams.restore(connection)
            await asyncio.sleep(1)
        return None
