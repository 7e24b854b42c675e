"""A SQLite connection on a thread of its own, which may be left waiting for a lock."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from ctrlflow.ports.stores.sqlite_queries import STATEMENT_CACHE

T = TypeVar("T")

BUSY_S = 10  # only another program's transaction makes us wait here


class Connection(aiosqlite.Connection):
    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """One hop to the connection's thread for a whole transaction, which no cancellation can split."""
        connection, loop = self._conn, asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def settle(setter: Callable[[Any], None], result: object) -> None:
            if not outcome.cancelled():
                setter(result)

        def perform() -> None:
            with suppress(RuntimeError):  # unlike aiosqlite's own calls, this may outlive the event loop
                try:
                    result = work(connection)
                except BaseException as error:
                    loop.call_soon_threadsafe(settle, outcome.set_exception, error)
                else:
                    loop.call_soon_threadsafe(settle, outcome.set_result, result)

        self._tx.put_nowait((None, perform))
        return await outcome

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
