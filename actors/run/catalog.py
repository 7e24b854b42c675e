"""The deployed flows, made ready to run. A revision never changes, so each is read only once."""

import asyncio
from collections.abc import Collection
from functools import cached_property

from ctrlflow.actors.run.program import Program, stored_program
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.revision import Revision
from ctrlflow.ports.store import RETRY_S, Store, StoreUnavailable

# How long a worker goes by what it has read of a flow's newest revision. A deploy that replaces one waits
# as long, and so is live everywhere when it returns.
TRUSTED_S = 0.05


class Flow:
    """One revision of a flow."""

    def __init__(self, id: str, revision: Revision) -> None:
        self.id = id
        self.revision = revision

    @cached_property
    def stored(self) -> Program:
        return stored_program(self.id, self.revision.plan)

    @cached_property
    def in_memory(self) -> Program:
        return Program(self.id, self.revision.plan, self.revision.plan.body)


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.known: dict[str, Flow] = {}  # the revisions that have been read, by their ids
        self._reading = asyncio.Lock()
        self._newest: dict[str, str] = {}
        self._trusted_until = 0.0

    async def revision(self, id: str) -> Flow:
        if id not in self.known:
            async with self._reading:
                if id not in self.known:
                    self.known[id] = Flow(id, await self._store.revision(id))
        return self.known[id]

    async def current(self, names: Collection[str]) -> dict[str, str]:
        """The newest revision of each flow that is deployed."""
        now = asyncio.get_running_loop().time()
        if now >= self._trusted_until:
            self._newest, self._trusted_until = {}, now + TRUSTED_S
        newest = self._newest
        if unknown := [name for name in names if name not in newest]:
            newest |= await self._store.deployed(unknown)
        return {name: newest[name] for name in names if name in newest}

    async def newest(self, name: str) -> Flow | None:
        """For a call that is under way, which waits out an outage of the store."""
        while True:
            try:
                id = (await self.current([name])).get(name)
                return await self.revision(id) if id else None
            except StoreUnavailable:
                await asyncio.sleep(RETRY_S)
            except CtrlflowError:  # unreadable, and so as good as absent until it is deployed again
                return None
