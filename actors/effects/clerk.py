"""Commits the transactions of many steps together, so that they share one write to the disk."""

import asyncio
from collections import deque
from functools import partial
from typing import NamedTuple

from ctrlflow.actors.host.outage import patiently
from ctrlflow.ports.store import Deposed, Lease, Store, Transaction

_MOST_TOGETHER = 200
_MOST_BYTES = 16 * 1024 * 1024
_WORD_BYTES = 1024  # a word's row takes as long to write as so many bytes of a record


class _Request(NamedTuple):
    lease: Lease
    transaction: Transaction
    outcome: asyncio.Future[bool]


class Clerk:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[_Request] = deque()
        self._working: asyncio.Task[None] | None = None
        self._unanswered: list[_Request] = []
        self.closed = False

    async def commit(self, lease: Lease, transaction: Transaction) -> bool:
        """After an outage, False may also mean that it was committed: whoever reads again will see that."""
        if self.closed:
            raise Deposed
        request = _Request(lease, transaction, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await request.outcome

    def close(self) -> None:
        self.closed = True
        if self._working:
            self._working.cancel()
        for request in (*self._unanswered, *self._waiting):
            if not request.outcome.done():
                request.outcome.set_exception(Deposed())

    async def _work(self) -> None:
        while self._waiting:
            self._unanswered = self._next_batch()
            await self._commit(self._unanswered)
        self._unanswered = []

    def _next_batch(self) -> list[_Request]:
        batch: list[_Request] = []
        keys: set[tuple[str, str]] = set()
        size = 0
        while self._waiting and len(batch) < _MOST_TOGETHER and size < _MOST_BYTES:
            request = self._waiting[0]
            own = {(record.kind, record.key) for record in request.transaction.records}
            if batch and (request.lease != batch[0].lease or not keys.isdisjoint(own)):
                break
            # Even if its caller has been cancelled, who may have acted on the world already.
            batch.append(self._waiting.popleft())
            keys |= own
            size += sum(len(record.data) for record in request.transaction.records)
            size += _WORD_BYTES * (len(request.transaction.words) + len(request.transaction.unworded))
        return batch

    async def _commit(self, batch: list[_Request]) -> None:
        together = Transaction()
        for _, transaction, _ in batch:
            together.records += transaction.records
            together.words += transaction.words
            together.unworded += transaction.unworded
            together.posted += transaction.posted
        outcome: bool | Exception
        try:
            outcome = await patiently(
                "commit an effect", partial(self._store.transact, batch[0].lease, together)
            )
        except Exception as error:
            outcome = error
        if outcome is not True and len(batch) > 1:  # find the one that is to blame
            await self._commit(batch[: len(batch) // 2])
            await self._commit(batch[len(batch) // 2 :])
            return
        for request in batch:
            if request.outcome.done():
                continue
            if isinstance(outcome, Exception):
                request.outcome.set_exception(outcome)
            else:
                request.outcome.set_result(outcome)
