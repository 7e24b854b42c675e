"""A SQLite file that the processes of one host share."""

import asyncio
import fcntl
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

import aiosqlite

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.store import StoreUnavailable
from ctrlflow.ports.stores import sqlite_queries
from ctrlflow.ports.stores.database import Query, Rows

T = TypeVar("T")

_APPLICATION_ID = 0x6374666C  # "ctfl"
_BUSY_TIMEOUT_S = 10  # only another program's transaction makes us wait here


class _Connection(aiosqlite.Connection):
    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """One hop to the connection's thread for a whole transaction, which no cancellation can split."""
        result: T = await self._execute(work, self._conn)  # type: ignore[no-untyped-call]
        return result


async def _connect(path: Path, mode: str) -> _Connection:
    def connector() -> sqlite3.Connection:
        return sqlite3.connect(
            f"{path.as_uri()}?mode={mode}",
            uri=True,
            timeout=_BUSY_TIMEOUT_S,
            isolation_level=None,
            cached_statements=sqlite_queries.STATEMENT_CACHE,
        )

    connection = _Connection(connector, iter_chunk_size=64)
    await connection
    return connection


class SqliteDatabase:
    _write_lock: IO[bytes]
    _writer: _Connection
    _reader: _Connection

    def __init__(self, path: Path) -> None:
        self.path = path
        self._locks = path.with_name(f"{path.name}-locks")
        self._held: dict[str, IO[bytes]] = {}

    @classmethod
    async def open(cls, path: Path) -> "SqliteDatabase":
        database = cls(path.resolve())
        try:
            with database._explained():
                database._locks.mkdir(parents=True, exist_ok=True)
                database._write_lock = (database._locks / "write").open("ab")
                database._writer = await _connect(database.path, "rwc")
                await database._writer.run(database._set_up)
                database._reader = await _connect(database.path, "ro")
        except BaseException:
            await database.close()
            raise
        return database

    async def read(self, query: Query) -> Rows:
        with self._explained():
            return await self._reader.run(lambda connection: sqlite_queries.read(connection, query))

    async def write(self, queries: Sequence[Query]) -> list[Rows] | None:
        def transaction(connection: sqlite3.Connection) -> list[Rows] | None:
            with self._alone():
                return sqlite_queries.write(connection, queries)

        with self._explained():
            return await self._writer.run(transaction)

    async def hold(self, worker: str) -> None:
        if worker not in self._held:
            with self._explained():
                self._held[worker] = (self._locks / worker).open("ab")
                fcntl.flock(self._held[worker], fcntl.LOCK_EX)

    async def holders(self, workers: Collection[str]) -> set[str]:
        with self._explained():
            return {worker for worker in workers if worker in self._held or self._is_held(worker)}

    async def forget(self, worker: str) -> None:
        with suppress(OSError):
            (self._locks / worker).unlink()
        if lock := self._held.pop(worker, None):
            lock.close()

    async def backup(self, target: Path) -> None:
        """A consistent copy, made while others write."""
        with self._explained():
            connection = await _connect(self.path, "ro")
            try:
                await connection.execute("VACUUM INTO ?", [str(target)])
            finally:
                await connection.close()

    async def close(self) -> None:
        if hasattr(self, "_reader"):
            await self._reader.close()
        if hasattr(self, "_writer"):
            # The last connection to close checkpoints, so this too is a write.
            await self._writer.run(lambda _: fcntl.flock(self._write_lock, fcntl.LOCK_EX))
            await asyncio.shield(self._writer.close())
        if hasattr(self, "_write_lock"):
            self._write_lock.close()
        for worker in list(self._held):
            await self.forget(worker)

    def _set_up(self, connection: sqlite3.Connection) -> None:
        with self._alone():
            (application,) = connection.execute("PRAGMA application_id").fetchone()
            if application != _APPLICATION_ID:
                if connection.execute("SELECT 1 FROM sqlite_schema").fetchall():
                    message = f"{self.path} is another program's database. Give ctrlflow a file of its own."
                    raise CtrlflowError("store-unusable", message)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA cache_size = -16000; PRAGMA temp_store = MEMORY;"
                "PRAGMA journal_size_limit = 67108864;"
            )
            sqlite_queries.migrate(connection, str(self.path))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Queues writers without SQLite's sleeping, and keeps a write from racing another's checkpoint,
        which can corrupt the file in SQLite before 3.51.3."""
        fcntl.flock(self._write_lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._write_lock, fcntl.LOCK_UN)

    def _is_held(self, worker: str) -> bool:
        try:
            with (self._locks / worker).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreUnavailable(
                f"The store {self.path} cannot be used: {error}. "
                "Check that its folder is writable, its disk has room, and no other program holds it."
            ) from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # a broken constraint or statement is our own fault
                raise
            message = (
                f"The store {self.path} cannot be read: {error}. Name another file, or restore a backup."
            )
            raise CtrlflowError("store-unusable", message) from None
