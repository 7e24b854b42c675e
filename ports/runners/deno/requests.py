"""What a script has of its `runtime`: what is sent with its call, and what it may ask for."""

import inspect
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.plan import Plan
from ctrlflow.definitions.verdicts import Verdict
from ctrlflow.ports.runner import CodeRunner, Unstoppable

# Takes the role of one of the script's functions, such as "decide", and its arguments.
CallBack = Callable[..., Awaitable[object]]

# The Runtime's methods that a script calls with the required arguments, and then an object of the others.
_METHODS = {
    "createEntity": ("body", "onDuplicate", "key"),
    "sendNotification": ("body", "window", "key", "timezone", "windowAt"),
    "ingestToCollection": (),
    "upsertContextCard": (),
    "readCollection": (),
    "searchCollection": ("limit",),
    "step": ("key",),
    "once": ("key",),
}
_CAPITAL = re.compile("[A-Z]")


def surroundings(runtime: Any, plan: Plan) -> dict[str, Any]:
    command = runtime._command
    told = {
        "runId": runtime.run_id,
        "path": runtime.path,
        "attempt": runtime.attempt,
        "idempotencyKey": runtime.idempotency_key,
        "scope": runtime.scope,
        "runStartedAt": command.run.started_at,
        "now": command.now(),
        "fault": runtime.fault,
        "state": {name: command.state[name].raw for name in sorted(command.state)},
    }
    if plan.profile == "AICtrlWorkflow":
        roots = runtime.ai.roots
        told["roots"] = {"globalRoot": str(roots.global_root), "workspaceRoot": str(roots.workspace_root)}
    return told


async def carry_out(
    runtime: Any, operation: str, arguments: list[Any], call_back: CallBack, python: CodeRunner
) -> object:
    match operation, arguments:
        case "callEffect", [name, input, config]:
            return await runtime.call_effect(name, input, config)
        case "resource" | "secret", [requirement]:
            return getattr(runtime, operation)(requirement)
        case "ai.invoke", [request, resources_read]:
            ai = runtime.ai
            for id in resources_read:
                ai.resources[id]  # reading it makes it a material of the call
            return await ai.effects.invoke(request)
        case "ai.stateStore", [names, given]:
            return await _use(runtime.ai.state_store, "runtime.ai.stateStore", names, given, python)
        case "services", [names, given]:
            return await _use(runtime.services, "runtime.services", names, given, python)
    *required, options = arguments
    named = _options(operation, options)
    if operation == "step":
        named["fn"] = Unstoppable(partial(call_back, "fn"))
    elif operation == "once":
        named["decide"] = Unstoppable(lambda args: _verdict(call_back("decide", args)))
        named["act"] = Unstoppable(lambda args, verdict: call_back("act", args, _for_act(verdict)))
    return await getattr(runtime, _in_python(operation))(*required, **named)


def _options(operation: str, given: object) -> dict[str, Any]:
    known = _METHODS[operation]
    if not isinstance(given, dict):
        cause = "takes its optional arguments as one object"
    elif unknown := given.keys() - set(known):
        cause = f"has no option {min(unknown)!r:.100}"
    else:
        return {_in_python(name): value for name, value in given.items()}
    raise CtrlflowError("invalid-effect", f"{operation} {cause}. Give any of {{ {', '.join(known)} }}.")


def _in_python(name: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


async def _verdict(decision: Awaitable[object]) -> object:
    given = await decision
    if given == "new":
        return given
    if isinstance(given, dict) and (given.get("kind") == "new" or given.get("of") is not None):
        return Verdict(given.get("kind"), given.get("of"), given.get("reason"))  # type: ignore[arg-type]
    remedy = 'Return { kind: "new" }, { kind: "duplicate", of } or { kind: "token", of }.'
    raise CtrlflowError("invalid-effect", f"The decide gave no verdict. {remedy}")


def _for_act(verdict: Verdict) -> dict[str, Any]:
    told = {"kind": verdict.kind, "of": verdict.of, "reason": verdict.reason}
    return told | {"idempotencyKey": verdict.idempotency_key}


async def _use(
    held: Any, place: str, names: list[str], given: list[Any] | None, python: CodeRunner
) -> object:
    """Reads a member of one of the host's objects, or with arguments calls it."""
    for name in names:
        if isinstance(held, dict) and name in held:
            held = held[name]
        elif not isinstance(held, dict) and not name.startswith("_") and hasattr(held, name):
            held = getattr(held, name)
        else:
            message = f"{place} has no {name!r:.100}. Give the Engine an object that has it."
            raise CtrlflowError("runtime-capability-unavailable", message)
        place += f".{name}"
    if given is None:
        return held
    if inspect.iscoroutinefunction(held):
        return await held(*given)
    return await python.adopt(lambda *_: held(*given))(None, None, None)
