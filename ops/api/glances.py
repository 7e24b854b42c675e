"""Quick looks at runs. Those that callers want at the same moment share one read of the store."""

import asyncio

from ctrlflow.ports.store import Store, StoredActor

# A run with more strands, kept signals and fields than this is seen only in part.
MOST_PARTS = 200

Glance = asyncio.Future[StoredActor | None]


def is_whole(stored: StoredActor) -> bool:
    return len(stored.parts) < MOST_PARTS


class Glances:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._wanted: list[tuple[str, Glance]] = []
        self._reader: asyncio.Task[None] | None = None

    async def at(self, run: str) -> StoredActor | None:
        """The run as it is at some moment after this call."""
        glance: Glance = asyncio.get_running_loop().create_future()
        self._wanted.append((run, glance))
        if not self._reader or self._reader.done():
            self._reader = asyncio.create_task(self._read_all())
        return await glance

    async def _read_all(self) -> None:
        while self._wanted:
            wanted, self._wanted = self._wanted, []
            try:
                runs = await self._store.glance({("run", run): None for run, _ in wanted}, MOST_PARTS)
            except Exception as error:
                for _, glance in wanted:
                    if not glance.done():
                        glance.set_exception(error)
            else:
                found = {stored.row.id: stored for stored in runs}
                for run, glance in wanted:
                    if not glance.done():
                        glance.set_result(found.get(run))
