"""The client: deploys flows, and starts, signals and reads runs."""

import builtins
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, Self, Unpack

import msgspec

from ctrlflow.ops.api.calls import Calls, Json, connect
from ctrlflow.ops.api.views import Run
from ctrlflow.ops.settings import Options, PathLike, read_settings


class Client:
    """Use it as `async with Client(...) as client`. A refusal raises CtrlflowError.

    With `nats`, it needs nothing else. Without, it uses the data folder: it hands its messages to the workers
    or the application that serve that store, and if there are none, hosts the runs that it names.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._settings = read_settings(options)
        self._stack = AsyncExitStack()
        self._connected: Calls | None = None

    async def __aenter__(self) -> Self:
        try:
            self._connected = await self._open()
        except BaseException:
            self._connected = None
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            await self._stack.__aexit__(error_type, error, trace)
        finally:
            self._connected = None

    async def deploy(self, *paths: PathLike, workspace: PathLike | None = None) -> dict[str, str]:
        """Check and freeze the flows there, and those they call. Returns their revisions, once live."""
        root = None if workspace is None else Path(workspace)
        loaded = await self._calls.load([Path(path) for path in paths], root)
        return await self._calls.deploy(loaded.revisions)

    async def start(
        self, flow: str, input: Any = msgspec.UNSET, *, id: str | None = None, scope: str | None = None
    ) -> Run:
        """Start a run of a deployed flow. Starting it again with the same `id` and input is the same run."""
        return await self._calls.start(flow, {} if input is msgspec.UNSET else input, id, scope)

    async def signal(
        self,
        id: str,
        kind: str,
        key: str,
        payload: Any = None,
        *,
        fault: Any = None,
        token: str | None = None,
        signal_id: str | None = None,
    ) -> Run:
        """Answer a wait, now or when it opens. A run takes each `signal_id` only once."""
        return await self._calls.signal(id, kind, key, payload, fault, token, signal_id)

    async def correlate(
        self,
        kind: str,
        key: str,
        payload: Any = None,
        *,
        fault: Any = None,
        token: str | None = None,
        signal_id: str | None = None,
    ) -> str | None:
        """Answer whichever wait claims the kind and key. Returns its run's id, or None if it has none yet."""
        return (await self._calls.correlate(kind, key, payload, fault, token, signal_id)).run

    async def cancel(self, id: str, reason: str | None = None, *, force: bool = False) -> Run:
        """With `force`, no handler runs, and those under way are cut off."""
        return await self._calls.cancel(id, reason, force)

    async def status(self, id: str, *, state: bool = False) -> Run:
        """With `state`, the run also has its `generation`, `state` and current `values`."""
        return await self._calls.status(id, state)

    async def result(self, id: str, timeout: float | None = None) -> Run:
        """The run once it has ended, however it ended, or as it is after `timeout` seconds."""
        return await self._calls.result(id, timeout)

    async def history(self, id: str) -> builtins.list[Json]:
        """The run's events so far."""
        return [event async for event in self._calls.history(id)]

    async def list(self, *, flow: str | None = None, status: str | None = None) -> AsyncIterator[Run]:
        """Runs, newest first, without their outputs, faults and waits."""
        async for run in self._calls.pages("list", "runs", flow=flow, status=status):
            yield msgspec.convert(run, Run)

    def watch(self, id: str | None = None) -> AsyncIterator[Json]:
        """One run's events from its first to its last, each once; or with no id, all events from now on."""
        return self._calls.watch(id)

    async def value(self, sha256: str) -> Any:
        """A large value, which an event shows only by its hash."""
        return (await self._calls.call("value", id=sha256))["value"]

    def dead_letters(self) -> AsyncIterator[Json]:
        """The messages that could not be used, newest first."""
        return self._calls.pages("dead-letter.list", "deadLetters")

    async def resend(self, dead_letter: str) -> Run | None:
        """The run that it went to. None for a correlated signal that no wait claims yet."""
        sent = await self._calls.resend(dead_letter)
        if isinstance(sent, Run):
            return sent
        return None if sent.run is None else await self.status(sent.run)

    async def set_limit(self, name: str, *, rate: str | None = None, concurrency: int | None = None) -> None:
        """Bound the steps that name this limit, as in `rate="10/s"`. What is left out is unbounded."""
        await self._calls.call("limit.set", name=name, rate=rate, concurrency=concurrency)

    def limits(self) -> AsyncIterator[Json]:
        """The shared limits by name, with how many steps hold a slot of each and how many queue."""
        return self._calls.pages("limit.list", "limits")

    async def _open(self) -> Calls:
        return await self._stack.enter_async_context(connect(self._settings))

    @property
    def _calls(self) -> Calls:
        if self._connected is None:
            raise RuntimeError(f"This {type(self).__name__} is not open. Use it in a `with` block.")
        return self._connected
