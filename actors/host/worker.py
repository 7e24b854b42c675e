"""A worker: it joins the others, hosts its share of the actors, and joins again if it is deposed."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

import structlog

from ctrlflow.actors.host.actor import Kind
from ctrlflow.actors.host.membership import Membership, Timing
from ctrlflow.actors.host.outage import TermEnded, patiently
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.actors.host.term import Term
from ctrlflow.ports.store import Deposed, Role

log = structlog.get_logger()


class Worker:
    def __init__(self, role: Role, kinds: Sequence[Kind], timing: Timing, around: Surroundings) -> None:
        self._role = role
        self._kinds = {kind.name: kind for kind in kinds}
        self._timing = timing
        self._around = around
        self._stopping = asyncio.Event()
        self._grace_s = timing.grace_s
        self._joined = asyncio.Event()
        self._current: tuple[Term, Membership] | None = None
        self._patience: asyncio.Timeout | None = None
        self._gone = False

    async def term(self) -> Term:
        """The term under way, once it has taken what partitions were free."""
        while not self._current:
            if self._gone:
                raise TermEnded
            await self._joined.wait()
        term, membership = self._current
        await membership.reviewed.wait()
        return term

    def stop(self, grace_s: float | None = None) -> None:
        """Make `run` drain and return: even with the store away, within the grace time and a lease."""
        if grace_s is not None:
            self._grace_s = grace_s
        if self._patience and not self._stopping.is_set():
            self._patience.reschedule(
                asyncio.get_running_loop().time() + self._grace_s + self._timing.lease_s
            )
        self._stopping.set()
        self.review_now()

    def review_now(self, *_: object) -> None:
        if self._current:
            self._current[1].stirred.set()

    async def run(self) -> None:
        """Cancelling this is as good as a crash: nothing more is committed."""
        patience = asyncio.timeout(None)
        try:
            async with patience as self._patience:
                await self._serve()
        except TimeoutError:
            if not patience.expired():
                raise
            log.warning("Stopped without handing over, as the store is away. Unfinished steps run again")
        finally:
            self._patience, self._gone = None, True
            self._joined.set()

    async def _serve(self) -> None:
        while not self._stopping.is_set():
            try:
                await self._serve_one_term()
            except* Deposed:
                log.warning(
                    "The other workers took this one for dead. Its steps were cut off; it joins again"
                )
            except* TermEnded:  # what waited for a commit hears this, and the cause comes beside it
                pass

    async def _serve_one_term(self) -> None:
        store, broker, subjects = self._around.store, self._around.broker, self._around.subjects

        async def join() -> Term:
            id, duration_ms = self._around.ids.new(), round(self._timing.lease_s * 1000)
            lease = await store.join(id, os.getpid(), socket.gethostname(), self._role, duration_ms)
            return Term(id, lease, self._kinds, self._around)

        term = await patiently("join", join)
        membership = Membership(term, self._timing, self._around)
        try:
            async with AsyncExitStack() as stack:
                stack.push_async_callback(await broker.subscribe(subjects.members, self.review_now))
                await term.enter(stack)
                self._current = term, membership
                self._joined.set()
                await broker.publish(subjects.members, b"")
                await membership.run(self._stopping)
                await membership.drain(self._grace_s)
        finally:
            self._current = None
            self._joined.clear()
            membership.reviewed.set()
        await patiently("leave", partial(store.end_epoch, term.lease.epoch))
