"""Messages to and from a Deno process: a JSON array on each line."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from ctrlflow.definitions.values import decode, encode

Send = Callable[[Sequence[object]], None]


class Wire(asyncio.Protocol):
    """What is sent in one turn of the loop, or before the process is there, goes in one write."""

    def __init__(self, hear: Callable[[list[Any]], None]) -> None:
        self._hear = hear
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.WriteTransport | None = None
        self._unsent: list[bytes] = []
        self._unended: list[bytes] = []  # the pieces of a line
        self.lost: asyncio.Future[None] = self._loop.create_future()

    def send(self, message: Sequence[object]) -> None:
        line = encode(message)
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent += (line, b"\n")

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._flush()

    def data_received(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0], self._unended = b"".join([*self._unended, lines[0]]), []
        self._unended.append(rest)
        for line in lines:
            self._hear(decode(line))

    def connection_lost(self, error: Exception | None) -> None:
        self.lost.set_result(None)

    def _flush(self) -> None:
        if self._transport:
            unsent, self._unsent = b"".join(self._unsent), []
            if unsent and not self._transport.is_closing():
                self._transport.write(unsent)
