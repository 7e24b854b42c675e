"""Tells living workers from dead ones by advisory locks, which end with their sessions."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.store import RETRY_S
from ctrlflow.ports.stores.postgres.queries import NOW
from ctrlflow.ports.stores.postgres.session import Connection, Session

_PING_S = 2.0

_LOCKED = """
SELECT (classid::bigint << 32) | objid::bigint FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 1
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# Shared, since the server may not yet know that our last session is gone.
_HOLD = """
INSERT INTO holds SELECT worker, pg_postmaster_start_time()
FROM unnest($1::text[]) AS worker WHERE pg_advisory_lock_shared(hashtextextended(worker, 0)) IS NOT NULL
ON CONFLICT (worker) DO UPDATE SET server_started = excluded.server_started
"""
_LET_GO = "SELECT pg_advisory_unlock_shared(hashtextextended($1, 0))"
_TIDY = f"""
DELETE FROM holds WHERE worker NOT IN (SELECT id FROM workers)
AND hashtextextended(worker, 0) NOT IN ({_LOCKED})
"""
# A lock that was lost along with the server says nothing about its worker, so then the lease decides.
_HOLDERS = f"""
SELECT asked FROM unnest($1::text[]) AS asked
WHERE hashtextextended(asked, 0) IN ({_LOCKED})
OR NOT EXISTS (SELECT 1 FROM holds WHERE worker = asked AND server_started = pg_postmaster_start_time())
AND EXISTS (SELECT 1 FROM workers WHERE id = asked AND expires_at >= {NOW})
"""


async def holders(connection: Connection, workers: Collection[str]) -> set[str]:
    return {worker for (worker,) in await connection.fetch(_HOLDERS, list(workers))}


class Liveness:
    """The locks of this process's workers, on a connection that does nothing else and so is seldom lost."""

    def __init__(self, url: str) -> None:
        self.held: set[str] = set()
        self._locked: set[str] = set()  # on the present connection
        self._session = Session(url, "liveness", self._connected)
        self._lost = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None

    async def hold(self, worker: str) -> None:
        self.held.add(worker)
        self._keeper = self._keeper or asyncio.create_task(self._keep())
        await self._session.run(self._bring_into_line)

    async def forget(self, worker: str) -> None:
        if worker in self.held:
            self.held.remove(worker)
            if worker in self._locked:
                with suppress(CtrlflowError):  # the keeper tries again
                    await self._session.run(self._bring_into_line)

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        await self._session.close()

    async def _keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PING_S):
                    await self._lost.wait()
            self._lost.clear()
            try:
                await self._session.run(self._bring_into_line)
            except CtrlflowError:
                self._lost.set()
                await asyncio.sleep(RETRY_S)

    async def _connected(self, connection: Connection) -> None:
        self._locked = set()
        connection.add_termination_listener(lambda _: self._lost.set())
        await connection.execute(_TIDY)

    async def _bring_into_line(self, connection: Connection) -> None:
        for worker in self._locked - self.held:
            await connection.execute(_LET_GO, worker)
            self._locked.remove(worker)
        wanted = self.held - self._locked
        try:
            await connection.execute(_HOLD, list(wanted))  # with none wanted, it shows that the line is alive
        except BaseException:
            if wanted:
                connection.terminate()  # it may have taken locks, which no rollback releases
            raise
        self._locked |= wanted
