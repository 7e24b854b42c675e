"""The client: deploys flows, and starts, signals and reads runs."""

import asyncio
import builtins
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self, Unpack

import msgspec
import structlog

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.outside import check_id, read_body
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.values import decode, encode
from ctrlflow.ops.api.direct import Direct
from ctrlflow.ops.api.guest import GuestCourier
from ctrlflow.ops.api.remote import Remote
from ctrlflow.ops.api.transport import Transport
from ctrlflow.ops.api.views import ENDED, Run
from ctrlflow.ops.settings import Options, PathLike, read_settings
from ctrlflow.ops.wiring import open_broker, open_surroundings
from ctrlflow.ports.store import RETRY_S

log = structlog.get_logger()

Json = dict[str, Any]

_LONG_POLL_S = 5.0
_PASSING = ("no-worker", "broker-unavailable", "store-unavailable", "worker-stopped", "overloaded")


class Client:
    """Use it as `async with Client(...) as client`. A refusal raises CtrlflowError.

    With `nats`, it needs nothing else. Without, it uses the data folder: it hands its messages to the workers
    or the application that serve that store, and if there are none, hosts the runs that it names.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._settings = read_settings(options)
        self._stack = AsyncExitStack()
        self._connected: Transport | None = None
        self._guest: GuestCourier | None = None

    async def __aenter__(self) -> Self:
        try:
            self._connected = await self._open()
        except BaseException:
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
        from ctrlflow.definitions.loading import load  # slow to import, and often not needed

        loaded = await asyncio.to_thread(
            load,
            [Path(path) for path in paths],
            workspace=None if workspace is None else Path(workspace),
            limits=self._settings.limits,
            deployed=await self._profiles(),
        )
        if loaded.errors:
            errors = [
                diagnostic.render() for diagnostic in loaded.diagnostics if diagnostic.severity == "error"
            ]
            raise CtrlflowError("invalid-definition", "\n".join(["Nothing was deployed.", *errors]))
        return await self._deploy(loaded.revisions)

    async def start(
        self, flow: str, input: Any = msgspec.UNSET, *, id: str | None = None, scope: str | None = None
    ) -> Run:
        """Start a run of a deployed flow. Starting it again with the same `id` and input is the same run."""
        body = {"flow": flow, "input": {} if input is msgspec.UNSET else input, "scope": scope}
        return await self._send("start", secrets.token_hex(8) if id is None else id, body)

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
        body = {
            "signalKind": kind,
            "signalKey": key,
            "payload": payload,
            "fault": fault,
            "resumeToken": token,
        }
        return await self._send(
            "signal", id, body | {"id": secrets.token_hex(12) if signal_id is None else signal_id}
        )

    async def cancel(self, id: str, reason: str | None = None) -> Run:
        return await self._send("cancel", id, {"reason": reason})

    async def status(self, id: str) -> Run:
        return msgspec.convert(await self._call("status", run=id), Run)

    async def result(self, id: str, timeout: float | None = None) -> Run:
        """The run once it has ended, however it ended, or as it is after `timeout` seconds."""
        return await self._result(id, timeout, "ended")

    async def history(self, id: str) -> builtins.list[Json]:
        """The run's events so far."""
        events: builtins.list[Json] = []
        while page := (await self._call("history", run=id, after=len(events)))["events"]:
            events += page
        return events

    async def list(self, *, flow: str | None = None, status: str | None = None) -> AsyncIterator[Run]:
        """Runs, newest first, without their outputs, faults and waits."""
        async for run in self._pages("list", "runs", flow=flow, status=status):
            yield msgspec.convert(run, Run)

    async def watch(self, id: str | None = None) -> AsyncIterator[Json]:
        """One run's events from its first to its last, each once; or with no id, all events from now on."""
        if id is None:
            async with aclosing(self._transport.events()) as events:
                async for event in events:
                    yield decode(event)
        else:
            seq, ended = 0, False
            while not ended:
                page = await self._long_poll("history", None, run=id, after=seq)
                seq, ended = seq + len(page["events"]), page["ended"]
                for event in page["events"]:
                    yield event

    async def value(self, sha256: str) -> Any:
        """A large value, which an event shows only by its hash."""
        return (await self._call("value", id=sha256))["value"]

    def dead_letters(self) -> AsyncIterator[Json]:
        """The messages that could not be used, newest first."""
        return self._pages("dead-letter.list", "deadLetters")

    async def resend(self, dead_letter: str) -> Run:
        return msgspec.convert(await self._call("dead-letter.resend", id=dead_letter), Run)

    async def _open(self) -> Transport:
        if self._settings.nats is not None:
            broker = await open_broker(self._settings)
            self._stack.push_async_callback(broker.close)
            return Remote(broker, self._settings.subjects)
        around = await open_surroundings(self._settings, self._stack)
        self._guest = GuestCourier(self._settings, around, self._stack)
        return Direct(around, self._guest)

    @property
    def _transport(self) -> Transport:
        if self._connected is None:
            raise RuntimeError(f"This {type(self).__name__} is not open. Use it in a `with` block.")
        return self._connected

    async def _profiles(self) -> dict[str, str]:
        return {flow["flow"]: flow["profile"] for flow in (await self._call("flows"))["flows"]}

    async def _deploy(self, revisions: builtins.list[Revision]) -> dict[str, str]:
        return {
            each["flow"]: each["revision"]
            for each in (await self._call("deploy", revisions=revisions))["deployed"]
        }

    async def _result(self, id: str, timeout: float | None, until: Literal["ended", "parked"]) -> Run:
        time = asyncio.get_running_loop().time
        deadline = None if timeout is None else time() + timeout
        while True:
            reply = await self._long_poll("result", deadline, run=id, until=until)
            arrived = reply.get("parked") or reply["status"] in ENDED
            if arrived or (deadline is not None and time() >= deadline):
                if self._guest:
                    self._guest.hurried = not arrived
                return msgspec.convert(reply, Run)

    async def _send(self, verb: str, run: str, body: Json) -> Run:
        # Checked here too, since JSON would hide a set or a NaN, and no worker may be up to refuse it.
        limits = self._settings.limits
        read_body(verb, body, limits)
        return msgspec.convert(_reply(await self._transport.send(verb, check_id(run, limits), body)), Run)

    async def _call(self, verb: str, wait_s: float = 0, /, **request: object) -> Json:
        return _reply(await self._transport.call(verb, encode(request), wait_s))

    async def _long_poll(self, verb: str, deadline: float | None, /, **request: object) -> Json:
        """A read that the worker may hold open, asked again while workers come and go."""
        time, warned = asyncio.get_running_loop().time, False
        while True:
            wait_s = _LONG_POLL_S if deadline is None else max(0.0, min(deadline - time(), _LONG_POLL_S))
            try:
                return await self._call(verb, wait_s, waitMs=round(wait_s * 1000), **request)
            except CtrlflowError as error:
                if error.code not in _PASSING or (deadline is not None and time() >= deadline):
                    raise
                if not warned:
                    warned = True
                    log.warning("No answer for now; still waiting", cause=error.message)
            await asyncio.sleep(RETRY_S)

    async def _pages(self, verb: str, name: str, /, **request: object) -> AsyncIterator[Json]:
        while True:
            page = await self._call(verb, **request)
            for item in page[name]:
                yield item
            if page["next"] is None:
                return
            request["cursor"] = page["next"]


def _reply(data: bytes) -> Json:
    reply: Json = decode(data)
    if error := reply.get("error"):
        raise CtrlflowError(error["code"], error["message"])
    return reply
