"""The deployed flows, made ready to run. A revision never changes, so each stays read while it is in use."""

import asyncio
from collections.abc import Collection
from functools import cached_property
from weakref import WeakValueDictionary

from ctrlflow.actors.run.program import Program, stored_program
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB
from ctrlflow.definitions.projects import DEFAULT, qualified
from ctrlflow.definitions.revision import Revision
from ctrlflow.ports.store import RETRY_S, Store, StoreUnavailable

# How long a worker goes by what it has read of a flow's newest revision. A deploy that replaces one waits
# as long, and so is live everywhere when it returns.
TRUSTED_S = 0.05
# How many revisions stay read, and how large their files are together, beside those that runs in memory use.
_MOST_RECENT = 256
_MOST_RECENT_BYTES = 200 * MIB


class Flow:
    """One revision of a flow."""

    def __init__(self, id: str, revision: Revision) -> None:
        self.id = id
        self.revision = revision

    @cached_property
    def stored(self) -> Program:
        return self._own(stored_program(self.id, self.revision.plan))

    @cached_property
    def in_memory(self) -> Program:
        return self._own(Program(self.id, self.revision.plan, self.revision.plan.body))

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.revision.files.values()))

    def _own(self, program: Program) -> Program:
        program.source = self
        return program


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By their ids: the recent ones, and every one whose Program somebody holds.
        self.known: WeakValueDictionary[str, Flow] = WeakValueDictionary()
        self.recent: dict[str, Flow] = {}  # the latest last
        self._recent_bytes = 0
        self._reading = asyncio.Lock()
        self._newest: dict[str, str] = {}
        self._trusted_until = 0.0

    async def revision(self, id: str) -> Flow:
        flow = self.recent.get(id) or self.known.get(id)
        if not flow:
            async with self._reading:
                flow = self.known.get(id) or Flow(id, await self._store.revision(id))
                self.known[id] = flow
        if not self.recent.pop(id, None):
            self._recent_bytes += flow.size
            while self.recent and (
                len(self.recent) >= _MOST_RECENT or self._recent_bytes > _MOST_RECENT_BYTES
            ):
                self._recent_bytes -= self.recent.pop(next(iter(self.recent))).size
        self.recent[id] = flow
        return flow

    async def look_ahead(self, program: Program, project: str = DEFAULT) -> Program:
        """Note which of the flows that it calls must be awaited if cancelled, as they are deployed now."""
        for name in program.calls:
            if not program.awaits(name) and await self._has_to_wind_up(name, project):
                program.await_calls_to(name)
        return program

    async def current(self, names: Collection[str], project: str = DEFAULT) -> dict[str, str]:
        """The newest revision of each flow that is deployed in the Project."""
        now = asyncio.get_running_loop().time()
        if now >= self._trusted_until:
            self._newest, self._trusted_until = {}, now + TRUSTED_S
        newest = self._newest
        keys = {name: qualified(project, name) for name in names if "/" not in name}
        if unknown := [key for key in keys.values() if key not in newest]:
            newest |= await self._store.deployed(unknown)
        return {name: newest[key] for name, key in keys.items() if key in newest}

    async def _has_to_wind_up(self, name: str, project: str) -> bool:
        """Whether it leads to an Ensure, or to a claim that the caller's next try may want."""
        names, seen = [name], {name}
        while names:
            ids, names = (await self.current(names, project)).values(), []
            for id in ids:
                try:
                    program = (await self.revision(id)).stored
                except StoreUnavailable:
                    raise
                except CtrlflowError:  # unreadable, so a call to it starts nothing
                    continue
                if program.winds_up:
                    return True
                names += [called for called in program.calls if called not in seen]
                seen.update(program.calls)
        return False

    async def newest(self, name: str, project: str = DEFAULT) -> Flow | None:
        """For a call that is under way, which waits out an outage of the store."""
        while True:
            try:
                id = (await self.current([name], project)).get(name)
                return await self.revision(id) if id else None
            except StoreUnavailable:
                await asyncio.sleep(RETRY_S)
            except CtrlflowError:  # unreadable, and so as good as absent until it is deployed again
                return None
