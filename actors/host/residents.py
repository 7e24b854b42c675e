"""Which actors are in memory: those at work, and for a moment those that were."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping

import structlog

from ctrlflow.actors.host.actor import Actor, Kind
from ctrlflow.actors.host.resident import Resident
from ctrlflow.actors.host.snapshots import read_snapshot
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.ports.store import NO_RUNNER, UNLISTED, Address, Lease, StoredActor, StoreUnavailable

log = structlog.get_logger()

# An actor that waits stays this long, so that it is not read again for each message of a burst.
_LINGER_S = 2.0
_MOST_LINGERING = 5_000
# One that was dear to read stays longer. Its weight is its parts, and their size in KiB.
_HEAVY = 100
_LINGER_S_PER_WEIGHT = 0.1
_LONGEST_LINGER_S = 3600.0
_MOST_WEIGHT = 250_000  # of all that linger, though the latest stays whatever it weighs


class Residents:
    def __init__(self, kinds: Mapping[str, Kind], lease: Lease, around: Surroundings) -> None:
        self._kinds = kinds
        self._lease = lease
        self._around = around
        self._all: dict[Address, Resident] = {}
        self._lingering: OrderedDict[Resident, float] = OrderedDict()  # until when
        self._weights: dict[Resident, int] = {}  # of the heavy ones, as they were read
        self._heavy: dict[Resident, float] = {}  # those of them that linger, latest last: until when
        self._weigh_at = 0.0
        self.active: dict[Resident, None] = {}  # those whose commands are carried out

    def __iter__(self) -> Iterator[Resident]:
        return iter(list(self._all.values()))

    def get(self, address: Address) -> Resident | None:
        return self._all.get(address)

    async def admit(self, addresses: Iterable[Address]) -> None:
        """Bring them into memory, new ones too. One that cannot be read is left out."""
        absent = {
            address: None for address in addresses if address not in self._all and address[0] in self._kinds
        }
        for stored in await self._around.store.load(absent):
            del absent[stored.row.kind, stored.row.id]
            try:
                await self._restore(stored)
            except StoreUnavailable:
                raise
            except Exception:
                log.exception(
                    "An actor cannot be read, and is left as it is", **{stored.row.kind: stored.row.id}
                )
        for kind, id in absent:
            uid = self._around.ids.new() if kind == "run" else UNLISTED + self._around.ids.new()
            self._add(self._kinds[kind], id, uid, self._kinds[kind].create(id, uid))

    def activate(self, resident: Resident) -> None:
        self._lingering.pop(resident, None)
        self._heavy.pop(resident, None)
        self.active[resident] = None

    def linger(self, resident: Resident) -> None:
        now = asyncio.get_running_loop().time()
        if weight := self._weights.get(resident):
            self._heavy.pop(resident, None)
            self._heavy[resident] = now + min(weight * _LINGER_S_PER_WEIGHT, _LONGEST_LINGER_S)
        else:
            self._lingering[resident] = now + _LINGER_S
            self._lingering.move_to_end(resident)

    def evict(self, resident: Resident) -> None:
        del self._all[resident.kind.name, resident.id]
        self._lingering.pop(resident, None)
        self._heavy.pop(resident, None)
        self._weights.pop(resident, None)
        self.active.pop(resident, None)
        for task in resident.tasks.values():
            task.cancel()
        resident.tasks.clear()

    def evict_idle(self, wanted: Container[Resident]) -> None:
        now = asyncio.get_running_loop().time()
        if self._heavy and now >= self._weigh_at:
            self._weigh_at = now + _LINGER_S
            self._evict_heavy(wanted, now)
        while self._lingering:
            resident, until = next(iter(self._lingering.items()))
            if resident in wanted or (until > now and len(self._lingering) <= _MOST_LINGERING):
                return
            self.evict(resident)

    def evict_partitions(self, partitions: Collection[int]) -> None:
        for resident in self:
            if resident.partition in partitions:
                self.evict(resident)

    def _evict_heavy(self, wanted: Container[Resident], now: float) -> None:
        kept = 0
        for resident, until in reversed(list(self._heavy.items())):
            weight = self._weights[resident]
            if resident in wanted or (until > now and (not kept or kept + weight <= _MOST_WEIGHT)):
                kept += weight
            else:
                self.evict(resident)

    async def _restore(self, stored: StoredActor) -> None:
        row, kind = stored.row, self._kinds[stored.row.kind]
        snapshot = await read_snapshot(stored, kind.header_type, kind.part_type, self._around.store)
        actor = await kind.restore(row.id, row.uid, snapshot.header, snapshot.parts)
        if row.runner not in (None, NO_RUNNER, self._lease.epoch):
            actor.interrupted()
        resident = self._add(kind, row.id, row.uid, actor)
        resident.stored, resident.seq, resident.cause = True, snapshot.seq, snapshot.cause
        if (weight := len(stored.parts) + sum(map(len, stored.parts.values())) // 1024) >= _HEAVY:
            self._weights[resident] = weight

    def _add(self, kind: Kind, id: str, uid: str, actor: Actor) -> Resident:
        resident = self._all[kind.name, id] = Resident(
            kind, id, uid, actor, self._around.subjects.events(kind.name, id)
        )
        return resident
