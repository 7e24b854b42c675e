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
        self,
        lease: Lease,
        host: Host,
        catch_up: Callable[[], Awaitable[None]],
        relays: Sequence[str],
        around: Surroundings,
    ) -> None:
        """`relays` are the kinds of actor that pass signals on."""
        self._relays = relays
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
            await self._wait_for_relays()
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

    async def _wait_for_relays(self) -> None:
        """Only for the mail that they have now, so that a steady flow holds up no tick."""
        store = self._around.store
        async with self._host.between_turns:  # a turn that began before the deadline may be writing to one
            pass
        for kind in self._relays:
            position, pause_s = await store.last_mail(kind), _FIRST_PAUSE_S
            while position is not None:
                await asyncio.sleep(pause_s)
                position, pause_s = await store.last_mail(kind, position), min(2 * pause_s, _LONGEST_PAUSE_S)

    def _tick(self, due: Sequence[ActorRow], now: int, batch: Batch) -> None:
        for row in due:
            batch.changes.silenced.append((row.uid,))
            batch.post(Message(self._around.ids.new(), row.kind, row.id, now, Tick(now), row.family))
