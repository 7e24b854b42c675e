"""An actor that fails in a turn leaves nothing in the commit, and is tried again later."""

import asyncio
from collections.abc import Callable

from msgspec.structs import astuple

from ctrlflow.actors.host.batch import Batch
from ctrlflow.ports.store import Address

_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 3600.0  # each try may run a step again
_MOST_REMEMBERED = 10_000


class Savepoint:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        changes = (rows for rows in astuple(batch.changes) if isinstance(rows, list))
        self._lists = (*changes, batch.notices, batch.events, batch.heard)
        self._lengths: list[int] = []

    def set(self) -> None:
        self._lengths = list(map(len, self._lists))

    def roll_back(self) -> None:
        for rows, length in zip(self._lists, self._lengths, strict=True):
            del rows[length:]


class Setbacks:
    """The store shows such an actor as being in this worker's care, so nothing else would take it up."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._pauses_s: dict[Address, float] = {}
        self._timers: dict[Address, asyncio.TimerHandle] = {}
        self.due: list[Address] = []

    def note(self, address: Address) -> None:
        if address in self._timers:
            return
        pause_s = self._pauses_s.pop(address, _FIRST_PAUSE_S)
        self._pauses_s[address] = min(2 * pause_s, _LONGEST_PAUSE_S)
        if len(self._pauses_s) > _MOST_REMEMBERED:
            del self._pauses_s[next(iter(self._pauses_s))]
        self._timers[address] = asyncio.get_running_loop().call_later(pause_s, self._fall_due, address)

    def forget(self, gone: Callable[[Address], bool]) -> None:
        self.due = [address for address in self.due if not gone(address)]
        for address in list(filter(gone, self._timers)):
            self._timers.pop(address).cancel()

    def _fall_due(self, address: Address) -> None:
        del self._timers[address]
        self.due.append(address)
        self._wake()
