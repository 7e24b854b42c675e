"""What ctrlflow needs to reach people outside: by mail, chat or webhook."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

Policy = Literal["ask", "resend", "skip"]


class Channel(NamedTuple):
    """Without its address, which only the adapter knows."""

    recipients: tuple[str, ...]
    on_unknown: Policy = "ask"


class Sent(NamedTuple):
    status: Literal["delivered", "failed", "unknown"]
    cause: str | None = None  # never holds the address


class Channels(Protocol):
    @property
    def by_name(self) -> Mapping[str, Channel]: ...

    async def send(self, channel: str, title: str, body: str | None) -> Sent:
        """As plain text, and once. Raises only when it is cancelled."""
