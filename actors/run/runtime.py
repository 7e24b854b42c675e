"""The `runtime` that a flow's functions are given."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, MutableMapping
from concurrent.futures import Future
from datetime import datetime
from typing import Any

import msgspec
import structlog

from ctrlflow.actors.run.commands import Invoke
from ctrlflow.actors.run.emitted import Emitted
from ctrlflow.actors.run.keys import idempotency_key
from ctrlflow.actors.run.undone import ATTEMPT
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.fact_types import check_type
from ctrlflow.definitions.facts import moment
from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.outside_facts import made_here
from ctrlflow.definitions.plan import StateField
from ctrlflow.definitions.subjects import token
from ctrlflow.definitions.values import Value, decode, encode, to_value

Effect = Callable[["Runtime", Any, Any], Any]


class Provisions(msgspec.Struct, frozen=True):
    """What the application that hosts the worker offers to flows."""

    effects: Mapping[str, Effect] = {}
    services: Any = {}


class State(MutableMapping[str, Any]):
    """A run's state as one call sees it. Nobody else sees its changes until its result is committed."""

    def __init__(
        self, committed: Mapping[str, Value], fields: Mapping[str, StateField], limits: Limits
    ) -> None:
        self._committed = committed
        self._fields = fields
        self._limits = limits
        self._names = dict.fromkeys(sorted(committed))
        self._handed_out: dict[str, Any] = {}  # the code may change these in place
        self._assigned: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._handed_out:
            self._handed_out[name] = decode(self._committed[name].json)
        return self._handed_out[name]

    def __setitem__(self, name: str, data: Any) -> None:
        field = self._fields.get(name)
        if field is None:
            declared = ", ".join(self._fields) or "no field"
            raise _invalid(
                f"The state has no field {name!r}. Declare it in the StateDef, which has {declared}."
            )
        if not field.accepts(data):
            raise _invalid(
                f"The state's {name!r} is declared as {field.type}, and was given a {type(data).__name__}. "
                "Change the value, or the StateDef."
            )
        self._names[name] = None
        self._handed_out[name] = data
        self._assigned.add(name)

    def __delitem__(self, name: str) -> None:
        if name in self._names and not self._fields[name].optional:
            raise _invalid(f"The state's {name!r} cannot be unset. Add ? to its type in the StateDef.")
        del self._names[name]
        self._handed_out.pop(name, None)
        self._assigned.add(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def writes(self) -> dict[str, Value | None]:
        writes: dict[str, Value | None] = dict.fromkeys(sorted(self._assigned - self._names.keys()))
        for name, data in self._handed_out.items():
            value = to_value(data, f"The state's {name!r}", self._limits, "invalid-state")
            if name in self._assigned or encode(decode(self._committed[name].json)) != value.json:
                writes[name] = value
        return writes


def _invalid(message: str) -> Fault:
    return Fault("invalid-state", message, retryable=False)


class Runtime:
    """A function's way to its run, and to what the host provides."""

    __slots__ = (
        "_awaited",
        "_cancelled",
        "_command",
        "_emitted",
        "_fields",
        "_limits",
        "_loop",
        "_provisions",
        "_state",
    )

    def __init__(
        self,
        command: Invoke,
        fields: Mapping[str, StateField],
        provisions: Provisions,
        limits: Limits,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._command = command
        self._fields = fields
        self._provisions = provisions
        self._limits = limits
        self._loop = loop
        self._state: State | None = None
        self._emitted: Emitted | None = None
        self._cancelled = False
        self._awaited: tuple[Future[Any], ...] = ()  # the effects that its threads wait for

    @property
    def run_id(self) -> str:
        return self._command.run.id

    @property
    def run_started_at(self) -> datetime:
        return moment(self._command.run.started_at)

    @property
    def now(self) -> datetime:
        """The engine's clock, which a test can move."""
        return moment(self._command.now())

    @property
    def fault(self) -> dict[str, Any] | None:
        """The fault that led to this OnFault or later Strategy, as JSON data."""
        fault = self._command.ambit.fault
        return None if fault is None else decode(fault.json)

    @property
    def path(self) -> str:
        """Names this occurrence of the statement, such as `lines[3]/reserving@2/reserve`."""
        return self._command.callee.path

    @property
    def attempt(self) -> int:
        """The attempt of the nearest enclosing Retry, from 1."""
        return int(["1", *ATTEMPT.findall(self.path)][-1])

    @property
    def idempotency_key(self) -> str:
        """The same when this occurrence runs again, unless a handler has undone its work meanwhile."""
        return idempotency_key(self._command.run, self._command.ambit, self.path)

    @property
    def log(self) -> Any:
        """A structlog logger whose lines carry the run and the path."""
        return structlog.get_logger().bind(run=self.run_id, path=self.path)

    @property
    def cancelled(self) -> bool:
        """True once the result is no longer wanted. A plain function that takes long should look."""
        return self._cancelled

    @property
    def state(self) -> MutableMapping[str, Any]:
        if self._state is None:
            self._state = State(self._command.state, self._fields, self._limits)
        return self._state

    @property
    def services(self) -> Any:
        return self._provisions.services

    def emit(self, type: str, data: Any = None, *, subject: str | None = None) -> None:
        """Publish a Fact when this call's result is committed. If the call faults or is cut off, none is."""
        self._emitted = self._emitted or Emitted(self._limits)
        try:
            self._emitted.add(
                check_type(type), made_here(f"run/{token(self.run_id)}", data, subject, self._limits)
            )
        except CtrlflowError as error:
            raise Fault(error.code, error.message, retryable=False) from None

    def call_effect(self, name: str, input: Any = None, config: Any = None) -> Any:
        """Call an effect that the host registered. Await it in an `async def`; in a plain one it blocks."""
        call = self._call_effect(name, input, {} if config is None else config)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self._block_on(call)
        return call

    async def _call_effect(self, name: str, input: Any, config: Any) -> Any:
        effect = self._provisions.effects.get(name)
        if effect is None:
            message = (
                f"This worker has no effect {name!r}. Register it with Engine(effects={{{name!r}: ...}})."
            )
            raise Fault("runtime-capability-unavailable", message, retryable=False)
        return await effect(self, input, config)

    def _block_on(self, call: Coroutine[Any, Any, Any]) -> Any:
        """On a plain function's thread. As in an `async def`, a call made after the cancellation runs."""
        clearing_up = self._cancelled
        result = asyncio.run_coroutine_threadsafe(call, self._loop)
        self._loop.call_soon_threadsafe(self._watch, result, clearing_up)
        return result.result()

    def _watch(self, result: Future[Any], clearing_up: bool) -> None:
        if not self._cancelled:
            self._awaited = (*(other for other in self._awaited if not other.done()), result)
        elif not clearing_up:
            result.cancel()

    def _cancel(self) -> None:
        self._cancelled = True
        for result in self._awaited:
            result.cancel()
