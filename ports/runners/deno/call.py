"""One call of a script's function, as the worker attends to it."""

import asyncio
import contextvars
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ctrlflow.definitions.plan import Code, Plan
from ctrlflow.definitions.values import encode
from ctrlflow.ports.runner import CodeRunner
from ctrlflow.ports.runners.deno.requests import carry_out, surroundings
from ctrlflow.ports.runners.deno.results import GONE, Result, raised, returned, unwrap
from ctrlflow.ports.runners.deno.wire import Send

# By the logger's own parameters, and by its processors.
_TAKEN = ("event", "self", "logger", "method_name", "exception", "exc_info", "stack", "stack_info")


class Target(NamedTuple):
    export: str
    address: msgspec.Raw  # what the host needs to find it
    plan: Plan

    @staticmethod
    def of(folder: Path, code: Code, plan: Plan) -> "Target":
        address: dict[str, object] = {
            "url": (folder / code.file).as_uri(),
            "file": code.file,
            "export": code.export,
        }
        if code.drops_result:
            address["dropsResult"] = True
        if plan.profile == "AICtrlWorkflow":
            address["resources"] = {id: str(folder / key) for id, key in plan.resources.items()}
        return Target(code.export, msgspec.Raw(encode(address)), plan)


class Ended(NamedTuple):
    result: Result
    writes: dict[str, Any]
    unset: list[str]
    facts: list[tuple[Any, Any, Any]]

    def unwrap(self, runtime: Any) -> object:
        value = unwrap(self.result)
        for name, data in self.writes.items():
            runtime.state[name] = data
        for name in self.unset:
            runtime.state.pop(name, None)
        for type, data, subject in self.facts:
            runtime.emit(type, data, subject=subject)
        return value


class Call:
    def __init__(self, target: Target, runtime: Any, python: CodeRunner) -> None:
        self._target = target
        self._runtime = runtime
        self._python = python
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[Ended | str] = self._loop.create_future()
        self._end: asyncio.Future[None] | None = None  # once it is aborted
        self._requests: dict[int, asyncio.Task[None]] = {}  # by their tickets
        self._callbacks: dict[tuple[int, str], asyncio.Future[Result]] = {}
        self._over = False

    def begin(self, number: int, send: Send, input: object, config: object) -> None:
        self._number, self._send = number, send
        send(
            [
                "call",
                number,
                self._target.address,
                surroundings(self._runtime, self._target.plan),
                input,
                config,
            ]
        )

    def abort(self) -> asyncio.Future[None]:
        """Returns its end. As in Python, what it waits for is cancelled, and what it asks later is not."""
        self._end = self._loop.create_future()
        self._send(["abort", self._number])
        for request in self._requests.values():
            request.cancel()
        return self._end

    def end(self, outcome: Ended | str) -> None:
        self._over = True
        # Nothing that it has not awaited may outlast it, and meet the next attempt.
        for request in self._requests.values():
            request.cancel()
        while self._callbacks:
            self._callbacks.popitem()[1].set_result(GONE)
        if not self.outcome.done():
            self.outcome.set_result(outcome)
        if self._end and not self._end.done():
            self._end.set_result(None)

    def hear(self, what: str, *details: Any) -> None:
        if what == "log":
            self._log(*details)
        elif what == "ask":
            ticket = details[0]
            self._requests[ticket] = task = self._loop.create_task(
                self._answer(*details), context=self._context.copy()
            )
            task.add_done_callback(lambda _: self._requests.pop(ticket))
        elif what == "returned":
            ticket, role, result = details
            if waiting := self._callbacks.pop((ticket, role), None):
                waiting.set_result(result)

    @staticmethod
    def turn_away(send: Send, ticket: int) -> None:
        send(["reply", ticket, GONE, None])

    async def _answer(self, ticket: int, operation: str, arguments: list[Any]) -> None:
        runtime, python, call_back = self._runtime, self._python, partial(self._call_back, ticket)
        try:
            value = await carry_out(runtime, operation, arguments, call_back, python)
            result = returned(
                value, arguments[0] if operation == "callEffect" else operation, runtime._limits
            )
        except Exception as error:
            result = raised(error, python, runtime._limits)
        self._send(["reply", ticket, result, runtime._command.now()])

    async def _call_back(self, ticket: int, role: str, *given: object) -> object:
        if self._over:
            return unwrap(GONE)
        self._callbacks[ticket, role] = answer = self._loop.create_future()
        self._send(["callback", ticket, role, given])
        return unwrap(await asyncio.shield(answer))

    def _log(self, level: str, event: str, fields: dict[str, object]) -> None:
        try:
            getattr(self._runtime.log, level)(
                event, **{f"{n}_" if n in _TAKEN else n: v for n, v in fields.items()}
            )
        except Exception as error:  # of the host's processors. It must not break the wire that calls share
            print(f"The log line {event!r} could not be written: {error!r}", file=sys.stderr)
