"""Calls one of a flow's functions, and turns whatever comes of it into an outcome."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from ctrlflow.actors.effects.outfit import Outfit
from ctrlflow.actors.run.catalog import Flow
from ctrlflow.actors.run.commands import Answer, Invoke, Outcome
from ctrlflow.actors.run.credentials import Credentials
from ctrlflow.actors.run.runtime import Provisions, Runtime
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import LONGEST_MESSAGE, Fault, FaultRecord, backoff_asked_by, shortened
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.paths import describe
from ctrlflow.definitions.plan import EFFECT, Code
from ctrlflow.definitions.values import decode, to_value
from ctrlflow.ports.runner import CodeRunner, still_running

_LONGEST_TRACEBACK = 16_000
# The host ends a grace by the engine's clock. This much later, nobody can be waiting for a hung thread.
_AFTER_GRACE_S = 60
_NO_ROOTS = "An AICtrlWorkflow needs its roots. Give the Engine ai_global_root and ai_workspace_root."


class Invoker(Protocol):
    # As the caller of suspects, it is given the steps that this many workers have died with.
    suspect_after: int = 2

    async def call(self, command: Invoke, flow: Flow, code: Code) -> Outcome:
        """Raises only when it is cancelled."""


class CodeCaller(Invoker):
    def __init__(
        self, runner: CodeRunner, provisions: Provisions, limits: Limits, outfit: Outfit | None = None
    ) -> None:
        self._runner = runner
        self._outfit = outfit
        self._has_roots = bool(outfit and outfit.roots)
        effects = {name: runner.adopt(effect) for name, effect in provisions.effects.items()}
        self._provisions = Provisions(effects, provisions.services)
        self._limits = limits
        self._loop = asyncio.get_running_loop()

    def call(self, command: Invoke, flow: Flow, code: Code) -> Coroutine[Any, Any, Outcome]:
        runtime = Runtime(command, flow, self._provisions, self._outfit, self._limits, self._loop)
        return (self._call_for_issue if command.run.brief else self._call)(runtime, command, flow, code)

    async def _call_for_issue(self, runtime: Runtime, command: Invoke, flow: Flow, code: Code) -> Outcome:
        assert self._outfit
        runtime._credentials = credentials = Credentials(command.run, self._outfit.vault)
        return credentials.screen(await self._call(runtime, command, flow, code), command.callee.path)

    async def _call(self, runtime: Runtime, command: Invoke, flow: Flow, code: Code) -> Outcome:
        path, role, grace_ms = command.callee.path, command.callee.role, command.ambit.grace_ms
        threads: list[asyncio.Future[None]] = []
        if grace_ms is not None:  # and so it has a task of its own
            still_running.set(threads)
        try:
            if not self._has_roots and flow.revision.plan.profile == "AICtrlWorkflow":
                raise Fault("runtime-capability-unavailable", _NO_ROOTS, retryable=False)
            config = {} if code.config == "{}" else decode(code.config)
            if code.file == EFFECT:
                result = await runtime._perform(code.export, decode(command.input.json), config)
            else:
                function = await self._runner.load(flow.id, flow.revision, code)
                result = await function(runtime, decode(command.input.json), config)
        except Fault as fault:
            result = fault
        except GeneratorExit:
            raise
        except BaseException as error:  # sys.exit() in a step must not end the worker
            if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                runtime._cancel()
                if threads:
                    await asyncio.wait(threads, timeout=(grace_ms or 0) / 1000 + _AFTER_GRACE_S)
                raise
            return self._code_error(error, path, runtime._hidden)
        try:
            if isinstance(result, Fault):
                return self._record(result, path, runtime._hidden)
            if role != "step" and (misfit := _misfit(result, command, code)):
                return misfit
            value = to_value(
                None if code.drops_result else result, f"The result of {code.export}", self._limits
            )
            if value.json == command.input.json:
                value = command.input  # whose hash is known, and which is stored already
            return Answer(
                value,
                None if runtime._state is None else runtime._state.writes(),
                runtime._emitted.facts if runtime._emitted else (),
            )
        except CtrlflowError as error:
            return FaultRecord(error.code, shortened(error.message, LONGEST_MESSAGE), False, path)
        except Exception as error:  # the result's own methods are users' code too
            return self._code_error(error, path, runtime._hidden)

    def _record(self, fault: Fault, path: str, hidden: Callable[[str], str]) -> FaultRecord:
        data = decode(to_value(fault.data, f"The data of the fault {fault.code}", self._limits).json)
        code, message = (
            shortened(hidden(str(text)), LONGEST_MESSAGE) for text in (fault.code, fault.message)
        )
        # A subclass may have its own __init__.
        asked = backoff_asked_by(code, getattr(fault, "retry_after_ms", None))
        return FaultRecord(code, message, bool(fault.retryable), path, data, retry_after_ms=asked)

    def _code_error(self, error: BaseException, path: str, hidden: Callable[[str], str]) -> FaultRecord:
        try:
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
        except Exception:
            message = type(error).__name__
        traceback = shortened(hidden(self._runner.describe(error)), _LONGEST_TRACEBACK)
        return FaultRecord(
            "code-error", shortened(hidden(message), LONGEST_MESSAGE), True, path, traceback=traceback
        )


def cancelled_by_code(path: str) -> FaultRecord:
    message = "CancelledError: code cancelled the asyncio task that ran this step. Raise a Fault instead."
    return FaultRecord("code-error", message, True, path)


def _is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _misfit(result: object, command: Invoke, code: Code) -> FaultRecord | None:
    role, in_python = command.callee.role, code.file.endswith(".py")
    if role == "predicate" and not isinstance(result, bool):
        fault, remedy = (
            "predicate-not-boolean",
            f"Return exactly {'True or False' if in_python else 'true or false'}",
        )
    elif role == "selector" and not isinstance(result, list | tuple):
        fault, remedy = "selector-not-array", "Return a list of the items"
    else:
        return None
    found = describe(result) if not in_python else "None" if result is None else f"a {type(result).__name__}"
    return FaultRecord(fault, f"{code.export} returned {found}. {remedy}.", False, command.callee.path)
