"""The Database, on four connections: one writes, two read, and one holds the workers' locks."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

from ctrlflow.ports.stores.database import Query, Rows, not_found, schema_scripts
from ctrlflow.ports.stores.postgres import liveness, queries, schema, upkeep
from ctrlflow.ports.stores.postgres.session import Connection, Session, connect, explained, place_of
from ctrlflow.ports.stores.upkeep import Health, Page

_END_FORMER_WRITER = """
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE locktype = 'advisory' AND classid = $1::oid AND objid = $2::oid AND objsubid = 2
"""


class PostgresDatabase:
    def __init__(self, url: str) -> None:
        self.place = place_of(url)
        self._url = url
        self._reading = Session(url, "reader")
        self._aside = Session(url, "reader for callers")
        self._writing = Session(url, "writer", self._become_the_writer)
        self._writer = queries.Writer()
        self._writer_lock = (secrets.randbits(31), secrets.randbits(31))
        self._liveness = liveness.Liveness(url)

    @classmethod
    async def open(cls, url: str, create: bool = True) -> "PostgresDatabase":
        database = cls(url)
        place = database.place
        try:
            version = await database._reading.run(lambda connection: schema.read_version(connection, place))
            if not version and not create:
                raise not_found(place)
            if version < len(schema_scripts("postgres")):
                async with database._at_leisure("set-up") as connection:
                    await schema.migrate(connection, place)
        except BaseException:
            await database.close()
            raise
        return database

    async def read(self, query: Query) -> Rows:
        session = self._aside if query.aside else self._reading
        return await session.run(lambda connection: queries.read(connection, query))

    async def write(self, queries: Sequence[Query]) -> list[Rows] | None:
        return await self._writing.run(lambda connection: self._writer.write(connection, queries))

    async def hold(self, worker: str) -> None:
        await self._liveness.hold(worker)

    async def holders(self, workers: Collection[str]) -> set[str]:
        return await self._reading.run(lambda connection: liveness.holders(connection, workers))

    async def forget(self, worker: str) -> None:
        await self._liveness.forget(worker)

    async def counters(self) -> dict[str, int]:
        return await self._reading.run(upkeep.counters)

    async def dump(self) -> AsyncGenerator[Page, None]:
        async with self._at_leisure("dump") as connection:
            async for page in upkeep.pages(connection):
                yield page

    async def restore(self, pages: AsyncIterable[Page]) -> None:
        async with self._at_leisure("restore") as connection:
            await upkeep.restore(connection, pages, self.place)

    async def examine(self) -> Health:
        return await self._reading.run(upkeep.examine)

    async def close(self) -> None:
        await asyncio.gather(self._reading.close(), self._aside.close(), self._writing.close())
        await self._liveness.close()

    async def _become_the_writer(self, connection: Connection) -> None:
        """A write whose answer was lost may still be on its way. It must not land after those that follow."""
        self._writer = queries.Writer()
        await connection.execute(_END_FORMER_WRITER, *self._writer_lock)
        await connection.execute("SELECT pg_advisory_lock($1, $2)", *self._writer_lock)

    @asynccontextmanager
    async def _at_leisure(self, purpose: str) -> AsyncIterator[Connection]:
        """A connection for work whose length depends on the size of the store."""
        with explained(self.place, connecting=True):
            connection = await connect(self._url, purpose)
        try:
            with explained(self.place):
                yield connection
        finally:
            connection.terminate()
