"""The real SQL on an in-memory SQLite, reached over a link that is slow and fails."""

import asyncio
import sqlite3

from ctrlflow.ports.store import StoreUnavailable
from ctrlflow.ports.stores import sqlite_queries


class Disk:
    """The database itself. As a Database, it answers at once and never fails."""

    def __init__(self, clock):
        self.connection = sqlite3.connect(
            ":memory:", isolation_level=None, cached_statements=sqlite_queries.STATEMENT_CACHE
        )
        # This is how the statements' {now} asks for the time.
        self.connection.create_function(
            "julianday", 1, lambda _: (clock.now() + 0.5) / 86400000 + 2440587.5, deterministic=True
        )
        sqlite_queries.migrate(self.connection, "in memory")
        self.locks = {}  # by worker id: the process that holds it
        self.down = False

    def rows(self, sql, *parameters):
        return self.connection.execute(sql, parameters).fetchall()

    async def read(self, query):
        return sqlite_queries.read(self.connection, query)

    async def write(self, queries):
        return sqlite_queries.write(self.connection, queries)

    async def holders(self, workers):
        return {worker for worker in workers if worker in self.locks and self.locks[worker].alive}


class DatabaseLink:
    """One process's Database."""

    def __init__(self, disk, process, weather, ledger):
        self._disk = disk
        self._process = process
        self._weather = weather
        self._ledger = ledger
        self.down = False
        self.decided = 0.0  # when it first tried its latest commit of any actor
        self._commit = None

    async def read(self, query):
        self._check(self._weather.store_refusals)
        rows = await self._disk.read(query)
        await asyncio.sleep(self._weather.latency())
        return rows

    async def write(self, queries):
        sent_at = asyncio.get_running_loop().time()
        if any(query.name == "put_parts" for query in queries) and queries[0].parameters != self._commit:
            self._commit, self.decided = queries[0].parameters, sent_at
        await asyncio.sleep(self._weather.latency())
        self._check(self._weather.store_refusals)
        results = await self._disk.write(queries)
        if results is not None:
            self._ledger.written(self._process, queries, sent_at)
            self._process.after_write(queries)
        await asyncio.sleep(self._weather.latency())
        self._check(self._weather.lost_answers)
        return results

    async def hold(self, worker):
        self._disk.locks[worker] = self._process

    async def holders(self, workers):
        return await self._disk.holders(workers)

    async def forget(self, worker):
        if self._process.alive:
            self._disk.locks.pop(worker, None)

    def _check(self, chance):
        if self.down or self._disk.down or not self._process.alive or self._weather.strikes(chance):
            raise StoreUnavailable("The simulated store does not answer.")
