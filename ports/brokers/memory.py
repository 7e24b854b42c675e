"""A broker inside the process, for an embedded engine and for tests. It is deterministic."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import structlog

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB, Limits
from ctrlflow.definitions.subject_tree import SubjectTree
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ports.broker import BrokerUnavailable, Ingress, Owner, Unsubscribe
from ctrlflow.ports.brokers import refusals
from ctrlflow.ports.brokers.memory_ingress import MemoryIngress, MemoryStream, wait_on_clock
from ctrlflow.ports.brokers.serving import Answerer, Serving
from ctrlflow.ports.clock import Clock, SystemClock

log = structlog.get_logger()


@dataclass(eq=False, slots=True)
class _Listener:
    handler: Callable[[str, bytes], None]
    active: bool = True

    def hear(self, subject: str, data: bytes) -> None:
        try:
            if self.active:
                self.handler(subject, data)
        except Exception:
            log.exception("subscriber failed", subject=subject)


class Hub:
    """What MemoryBrokers share, as connections share a server."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.routes: SubjectTree[_Listener | MemoryStream] = SubjectTree()
        self.servers: SubjectTree[Serving] = SubjectTree()
        self.streams: dict[str, MemoryStream] = {}  # by prefix
        self.requests = 0


class MemoryBroker:
    # As with a NATS server's defaults, so that what works embedded works there.
    max_payload = MIB - refusals.HEADER_ROOM

    def __init__(self, subjects: Subjects, limits: Limits, hub: Hub | None = None) -> None:
        self._subjects = subjects
        self._limits = limits
        self._hub = hub or Hub(SystemClock())
        self._subscriptions: dict[object, Unsubscribe] = {}
        self._requests: dict[asyncio.Event, None] = {}
        self._reader: MemoryIngress | None = None
        self._closed = False

    async def create_streams(self, owner: Owner | None = None) -> None:
        """No other store's worker can reach them."""
        self._check_open()
        self._stream().limits = self._limits

    def _stream(self) -> MemoryStream:
        hub, prefix = self._hub, self._subjects.prefix
        if prefix not in hub.streams:
            hub.streams[prefix] = MemoryStream(hub.clock, self._limits)
            for pattern in self._subjects.ingress:
                hub.routes.add(pattern, hub.streams[prefix])
        return hub.streams[prefix]

    async def publish(self, subject: str, data: bytes) -> None:
        if not self._closed and (routes := self._hub.routes.match(subject)):
            with suppress(CtrlflowError):
                refusals.check_message(subject, data, self.max_payload)
                _deliver(routes, subject, data)

    async def subscribe(self, subject: str, handler: Callable[[str, bytes], None]) -> Unsubscribe:
        self._check_open()
        refusals.check_pattern(subject)
        listener = _Listener(handler)

        async def unsubscribe() -> None:
            if self._subscriptions.pop(listener, None):
                listener.active = False
                self._hub.routes.remove(subject, listener)

        self._hub.routes.add(subject, listener)
        self._subscriptions[listener] = unsubscribe
        return unsubscribe

    async def submit(self, subject: str, data: bytes) -> None:
        self._check_open()
        refusals.check_message(subject, data, self.max_payload)
        routes = self._hub.routes.match(subject)
        if not any(isinstance(route, MemoryStream) for route in routes):
            raise refusals.no_ingress(subject)
        taken = _deliver(routes, subject, data)
        await asyncio.sleep(0)  # A sender's loop must not starve the reader.
        if not taken:
            raise refusals.ingress_full()

    def read_ingress(self, epoch: int) -> Ingress:
        if self._reader:
            self._reader.retire()
        self._reader = MemoryIngress(self._stream(), epoch)
        if self._closed:
            self._reader.retire()
        return self._reader

    async def publish_events(self, events: Sequence[tuple[str, bytes]]) -> None:
        self._check_open()
        for subject, data in events:
            refusals.check_message(subject, data, self.max_payload)
            if routes := self._hub.routes.match(subject):
                _deliver(routes, subject, data)

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes:
        self._check_open()
        refusals.check_subject(subject)
        if len(data) > refusals.max_body(self._limits):
            raise refusals.body_too_large("request", len(data), self._limits)
        servers = self._hub.servers.match(subject)
        if not servers:
            raise refusals.no_server(subject)
        self._hub.requests += 1
        server = servers[self._hub.requests % len(servers)]
        if refusal := server.refusal(len(data)):
            return refusal
        body: bytes | None = None
        ended = asyncio.Event()

        async def answer() -> None:
            nonlocal body
            body = await server.answer(subject, data)

        server.start(len(data), answer()).add_done_callback(lambda _: ended.set())
        self._requests[ended] = None
        try:
            await wait_on_clock(ended, self._hub.clock, timeout)
        finally:
            del self._requests[ended]
        if body is None:
            raise BrokerUnavailable(
                f"The worker stopped, or did not answer {subject[:100]} in {timeout:g} s. "
                "It may have acted on the request: look before sending it again."
            )
        return body

    async def serve(self, subject: str, handler: Answerer) -> Unsubscribe:
        self._check_open()
        refusals.check_pattern(subject)
        server = Serving(handler, self._limits)

        async def unsubscribe() -> None:
            if self._subscriptions.pop(server, None):
                self._hub.servers.remove(subject, server)
                await server.cancel()

        self._hub.servers.add(subject, server)
        self._subscriptions[server] = unsubscribe
        return unsubscribe

    async def close(self) -> None:
        self._closed = True
        for ended in self._requests:
            ended.set()
        if self._reader:
            await self._reader.close()
        for unsubscribe in list(self._subscriptions.values()):
            await unsubscribe()

    def _check_open(self) -> None:
        if self._closed:
            raise BrokerUnavailable("The broker was closed. Open a new one.")


def _deliver(routes: list[_Listener | MemoryStream], subject: str, data: bytes) -> bool:
    """Hand the message to each route, and say whether a stream kept it."""
    taken = False
    for route in routes:
        if isinstance(route, MemoryStream):
            taken = route.take(subject, data)
        else:
            asyncio.get_running_loop().call_soon(route.hear, subject, data)
    return taken
