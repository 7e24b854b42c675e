"""Sends an actor a Tick when its soonest deadline has come. Only the store holds the deadlines."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from ctrlflow.actors.host.batch import Batch
from ctrlflow.actors.host.host import Host
from ctrlflow.actors.host.outage import patiently
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.messages import Message, Tick
from ctrlflow.ports.store import ActorRow, Lease

_TICKS_PER_COMMIT = 400
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.1


class Alarms:
    def __init__(
        self, lease: Lease, host: Host, catch_up: Callable[[], Awaitable[None]], around: Surroundings
    ) -> None:
        self._lease = lease
        self._host = host
        self._catch_up = catch_up
        self._around = around
        self._soonest: int | None = None
        self._changed = asyncio.Event()

    def note(self, wake_at: int) -> None:
        if self._soonest is None or wake_at < self._soonest:
            self._soonest = wake_at
            self._changed.set()

    def look_again(self) -> None:
        self.note(0)

    async def run(self) -> None:
        clock = self._around.clock
        while True:
            self._changed.clear()
            if self._soonest is None or self._soonest > clock.now():
                await clock.wait(self._changed, self._soonest)
            else:
                self._soonest = None
                await patiently("wake runs whose deadlines have come", self._ring)

    async def _ring(self) -> None:
        store, now = self._around.store, self._around.clock.now()
        soonest = await store.next_wake(self._lease)
        if soonest is not None and soonest <= now:
            await self._catch_up()  # so that no tick overtakes a signal that came in time
            await self._wait_for_signals(now)
            while due := await store.due(self._lease, now, _TICKS_PER_COMMIT):
                await self._host.commit_with(partial(self._tick, due, now))
                if len(due) < _TICKS_PER_COMMIT:
                    break
                # The rest wait in the store rather than in the mailboxes, ahead of everyone's signals.
                self._host.mail_read.clear()
                self._host.check_mail()
                await self._host.mail_read.wait()
            soonest = await store.next_wake(self._lease)
        if soonest is not None:
            self.note(soonest)

    async def _wait_for_signals(self, now: int) -> None:
        """Those that other actors pass on, hop by hop. Later ones do not count, so no flow starves a tick."""
        async with self._host.between_turns:  # a turn that began before the deadline may be posting one
            pass
        pause_s = _FIRST_PAUSE_S
        while await self._around.store.has_signal_under_way(self._lease, now):
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _tick(self, due: Sequence[ActorRow], now: int, batch: Batch) -> None:
        for row in due:
            batch.changes.silenced.append((row.uid,))
            batch.arrivals.append(
                Message(self._around.ids.new(), row.kind, row.id, now, Tick(now), row.family)
            )
