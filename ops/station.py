"""A worker at its post: it hosts its share of the actors, and answers the operations."""

import asyncio
from contextlib import AsyncExitStack
from typing import Self

import structlog

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.actors.host.worker import Worker
from ctrlflow.actors.run.runtime import Provisions
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.api.calls import Calls
from ctrlflow.ops.api.counter import answering
from ctrlflow.ops.api.courier import WorkerCourier
from ctrlflow.ops.api.direct import Direct
from ctrlflow.ops.api.guest import APPLICATION, OWNER
from ctrlflow.ops.settings import Settings
from ctrlflow.ops.wiring import open_surroundings, run_kind, working
from ctrlflow.ports.clock import Clock
from ctrlflow.ports.store import Role

log = structlog.get_logger()


class Station:
    """Between `open` and `begin`, flows can be deployed while no message is read. The stack drains it."""

    running: asyncio.Task[None]

    def __init__(
        self, settings: Settings, around: Surroundings, provisions: Provisions | None, stack: AsyncExitStack
    ) -> None:
        self._stack = stack
        self._role: Role = "embedded" if settings.nats is None else "worker"
        self._owner = "commands" if provisions is None else APPLICATION
        self.around = around
        self.kind = run_kind(settings, around, provisions or Provisions(), stack)
        self.worker = Worker(self._role, [self.kind], settings.timing, around)
        self._courier = WorkerCourier(self.worker, around)
        self._direct = Direct(around, self._courier)
        self.calls = Calls(self._direct, settings.limits)

    @classmethod
    async def open(
        cls,
        settings: Settings,
        stack: AsyncExitStack,
        provisions: Provisions | None = None,
        clock: Clock | None = None,
    ) -> Self:
        """With `provisions`, the store becomes an application's."""
        station = cls(settings, await open_surroundings(settings, stack, clock), provisions, stack)
        await station._refuse_mixed_roles()
        return station

    async def begin(self) -> None:
        around = self.around
        await around.store.set_setting(OWNER, self._owner)
        await around.broker.create_streams()
        self.running = await self._stack.enter_async_context(working(self.worker))
        self.running.add_done_callback(self._note_failure)
        if self._role == "worker":
            await self._stack.enter_async_context(answering(self._direct.operations, around))

    async def until_failure(self) -> None:
        """Closing the stack then raises the cause. Cancelling this leaves the worker running."""
        await asyncio.wait([self.running])

    def _note_failure(self, running: asyncio.Task[None]) -> None:
        if not running.cancelled() and (error := running.exception()):
            log.error("The worker has failed, and hosts no more runs", exc_info=error)
            self._courier.failure = "The worker has failed. Its log has the cause; start it again."

    async def _refuse_mixed_roles(self) -> None:
        for member in await self.around.store.members():
            if member.live and member.role not in (self._role, "guest"):
                theirs = "on NATS" if member.role == "worker" else "without NATS"
                raise CtrlflowError(
                    "store-in-use",
                    f"Process {member.pid} on {member.host} serves this store {theirs}. "
                    "Give all its workers the same NATS, or use another store.",
                )
