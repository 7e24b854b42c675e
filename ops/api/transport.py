"""How a client reaches the operations."""

from collections.abc import AsyncGenerator
from typing import Protocol


class Transport(Protocol):
    async def call(self, verb: str, request: bytes, wait_s: float = 0) -> bytes:
        """The reply, which the operation may hold back for `wait_s`."""

    async def send(self, verb: str, run: str, body: dict[str, object]) -> bytes:
        """Call start, signal or cancel. The message is stored even if no worker is up."""

    def events(self) -> AsyncGenerator[bytes, None]:
        """Every actor's events from now on."""
