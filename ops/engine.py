"""A worker inside an application."""

import asyncio
from collections.abc import Mapping
from typing import Any, Unpack

import msgspec
import structlog

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.actors.host.worker import Worker
from ctrlflow.actors.run.actor import flow_not_found
from ctrlflow.actors.run.commands import Answer
from ctrlflow.actors.run.kind import RunKind
from ctrlflow.actors.run.runtime import Effect, Provisions
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.values import decode, to_value
from ctrlflow.ops.api.courier import WorkerCourier
from ctrlflow.ops.api.direct import Direct
from ctrlflow.ops.api.guest import APPLICATION, OWNER
from ctrlflow.ops.api.transport import Transport
from ctrlflow.ops.client import Client
from ctrlflow.ops.settings import Options, PathLike
from ctrlflow.ops.wiring import open_surroundings, run_kind, working
from ctrlflow.ports.clock import Clock
from ctrlflow.ports.store import Role

log = structlog.get_logger()


class Engine(Client):
    """A Client that is also a worker, for the length of its `async with` block.

    It first deploys the `paths`. Flows reach `effects` by `runtime.call_effect`, and `services` as
    `runtime.services`. With `nats`, it works beside the other workers there; without, it needs no broker.
    """

    _owner = APPLICATION
    _clock: Clock | None = None
    _around: Surroundings
    _kind: RunKind
    _worker: Worker
    _running: asyncio.Task[None]

    def __init__(
        self,
        *paths: PathLike,
        effects: Mapping[str, Effect] | None = None,
        services: Any = None,
        workspace: PathLike | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self._paths = paths
        self._workspace = workspace
        self._provisions = Provisions(dict(effects or {}), {} if services is None else services)

    async def call(self, flow: str, input: Any = msgspec.UNSET) -> Any:
        """Run an instant flow here, in memory, storing nothing. Returns its output, or raises its Fault."""
        _ = self._transport
        given = to_value(
            {} if input is msgspec.UNSET else input, "The input", self._settings.limits, "invalid-message"
        )
        outcome = await self._kind.call_unstored(flow, given, self._around.ids.new())
        if outcome is None:
            raise flow_not_found(flow, "InstantCtrlFlow")
        if isinstance(outcome, Answer):
            return decode(outcome.value.json)
        fault = Fault(outcome.code, outcome.message, outcome.retryable, outcome.data)
        fault.add_note(f"At {outcome.path} in {flow}\n{outcome.traceback or ''}".rstrip())
        raise fault

    async def _open(self) -> Transport:
        settings, stack = self._settings, self._stack
        role: Role = "embedded" if settings.nats is None else "worker"
        around = self._around = await open_surroundings(settings, stack, self._clock)
        await self._take_store(role)
        self._kind = run_kind(settings, around, self._provisions, stack)
        self._worker = Worker(role, [self._kind], settings.timing, around)
        direct = self._connected = Direct(around, WorkerCourier(self._worker, around))
        # Before any message is read, since starts for these flows may be waiting.
        if self._paths:
            await self.deploy(*self._paths, workspace=self._workspace)
        await around.broker.create_streams()
        self._running = await stack.enter_async_context(working(self._worker))
        if role == "worker":
            root = settings.subjects.api("")

            async def answer(subject: str, data: bytes) -> bytes:
                return await direct.operations.answer(subject.removeprefix(root), data)

            stack.push_async_callback(await around.broker.serve(f"{root}>", answer))
        return direct

    async def _take_store(self, role: Role) -> None:
        store = self._around.store
        for member in await store.members():
            if member.live and member.role not in (role, "guest"):
                theirs = "on NATS" if member.role == "worker" else "without NATS"
                raise CtrlflowError(
                    "store-in-use",
                    f"Process {member.pid} on {member.host} serves this store {theirs}. "
                    "Give all its workers the same NATS, or use another store.",
                )
        await store.set_setting(OWNER, self._owner)
