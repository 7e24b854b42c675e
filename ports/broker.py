"""What ctrlflow needs from a message broker."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from ctrlflow.definitions.errors import CtrlflowError

Unsubscribe = Callable[[], Awaitable[None]]


class BrokerUnavailable(CtrlflowError):
    """The broker did not answer. What was sent may or may not arrive."""

    def __init__(self, message: str) -> None:
        super().__init__("broker-unavailable", message)


class NoResponders(CtrlflowError):
    """Nobody serves the subject, so the request was certainly not acted on."""

    def __init__(self, message: str) -> None:
        super().__init__("no-worker", message)


class Owner(NamedTuple):
    """The store that the streams belong to. Workers of two stores would each take some of the messages."""

    identity: str
    place: str
    on_displaced: Callable[[CtrlflowError], None]  # the streams have since become another store's
    how_to_discard: str | None = None  # the streams, if there is a better way than through NATS


class Delivery(NamedTuple):
    """A message from the ingress stream. A recreated stream reuses sequences, but not with their times."""

    subject: str
    data: bytes
    sequence: int
    time_ns: int  # when the broker took it
    traceparent: str | None
    ack_token: str


class Ingress(Protocol):
    """The one reader of the ingress stream."""

    async def fetch(self, limit: int) -> Sequence[Delivery]:
        """The next messages, as soon as there is one, or none after about a second.

        No message is passed over: whatever befalls the connection, the consumer or the stream, a message
        never comes before an earlier one that is neither delivered nor acked. Messages may come again, acked
        ones too. Raises BrokerUnavailable, after which it can be called again.
        """

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        """Let the stream forget these. Only a hint; never raises."""

    async def close(self) -> None: ...


class Broker(Protocol):
    """An adapter is made with the Subjects and Limits that shape its two streams."""

    @property
    def max_payload(self) -> int:
        """The most bytes that `publish`, `submit` and `publish_events` take in one message."""

    async def create_streams(self, owner: Owner | None = None) -> None:
        """Make sure of the ingress and events streams, with today's subjects and limits. Safe to race.

        Streams that are nobody's become the owner's. If they are another's, this raises CtrlflowError
        `other-store` and changes nothing. If that comes about later, no more messages or requests are taken.
        """

    async def publish(self, subject: str, data: bytes) -> None:
        """Tell whoever listens now, at most once. Never raises, and never waits for an absent broker."""

    async def subscribe(self, subject: str, handler: Callable[[str, bytes], None]) -> Unsubscribe:
        """Hear what is published from now on, across reconnections. The subject may have wildcards."""

    async def submit(self, subject: str, data: bytes) -> None:
        """Return once the ingress stream has the message.

        Raises BrokerUnavailable, or CtrlflowError `ingress-full`, `value-too-large`, or `no-worker` if no
        worker has ever made the stream.
        """

    def read_ingress(self, epoch: int) -> Ingress:
        """Replace any earlier reader. Reading begins at the oldest message that is not acked."""

    async def publish_events(self, events: Sequence[tuple[str, bytes]]) -> None:
        """Publish in order, and return once the events stream has them all. Raises BrokerUnavailable."""

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes:
        """Ask one server. Both ways may exceed `max_payload`. Raises NoResponders or BrokerUnavailable."""

    async def serve(self, subject: str, handler: Callable[[str, bytes], Awaitable[bytes]]) -> Unsubscribe:
        """Answer a share of the requests, many at once. Unsubscribing cancels those under way."""

    async def close(self) -> None: ...
