"""The deployed flows, made ready to run. A revision never changes, so each is read only once."""

import asyncio
from collections.abc import Collection
from functools import cached_property

from ctrlflow.actors.run.program import Program, stored_program
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.revision import Revision
from ctrlflow.ports.store import RETRY_S, Store, StoreUnavailable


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
        self._flows: dict[str, Flow] = {}
        self._reading = asyncio.Lock()

    async def revision(self, id: str) -> Flow:
        if id not in self._flows:
            async with self._reading:
                if id not in self._flows:
                    self._flows[id] = Flow(id, await self._store.revision(id))
        return self._flows[id]

    async def current(self, names: Collection[str]) -> dict[str, str]:
        """The newest revision of each flow that is deployed. Never cached, so a deploy is live at once."""
        return await self._store.deployed(names) if names else {}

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
