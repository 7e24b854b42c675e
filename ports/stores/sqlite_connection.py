"""A SQLite connection on a thread of its own, which may be left waiting for a lock."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import aiosqlite

from ctrlflow.ports.stores.sqlite_queries import STATEMENT_CACHE

T = TypeVar("T")

BUSY_S = 10  # only another program's transaction makes us wait here


class Connection(aiosqlite.Connection):
    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """One hop to the connection's thread for a whole transaction, which no cancellation can split."""
        connection = self._conn
        outcome: Future[T] = Future()  # unlike aiosqlite's own, it may outlive the event loop

        def perform() -> None:
            try:
                outcome.set_result(work(connection))
            except BaseException as error:
                outcome.set_exception(error)

        outcome.set_running_or_notify_cancel()
        self._tx.put_nowait((None, perform))
        return await asyncio.wrap_future(outcome)

    async def aclose(self) -> None:
        await self.close()

    async def abandon(self) -> None:
        """It closes by itself once its work is done, or with this process."""
        await asyncio.to_thread(self.stop)  # there it has no event loop to report to


async def connect(path: Path, mode: str) -> Connection:
    # Opened beforehand, since aiosqlite leaves its thread running behind a failure.
    opened = await asyncio.to_thread(
        sqlite3.connect,
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_S,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=STATEMENT_CACHE,
    )
    connection = Connection(lambda: opened, iter_chunk_size=64)
    connection._thread.daemon = True  # waiting for a frozen process must not keep ours from ending
    await connection
    return connection
