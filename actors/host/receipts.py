"""Hears what became of this worker's messages, wherever they were dealt with."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from ctrlflow.definitions.messages import Receipt

_read_receipt = msgspec.json.Decoder(Receipt).decode


class Receipts:
    def __init__(self, subject: str) -> None:
        self.subject = subject
        self._expected: dict[str, asyncio.Future[Receipt]] = {}

    @contextmanager
    def expect(self, id: str) -> Iterator[asyncio.Future[Receipt]]:
        """A receipt can be lost, so whoever waits needs another way to find out."""
        self._expected[id] = asyncio.get_running_loop().create_future()
        try:
            yield self._expected[id]
        finally:
            del self._expected[id]

    def hear(self, _: str, data: bytes) -> None:
        receipt = _read_receipt(data)
        if (future := self._expected.get(receipt.id)) and not future.done():
            future.set_result(receipt)
