"""How a function ended, as it crosses between a worker and Deno. host/results.ts is the other side."""

from functools import lru_cache
from typing import Any

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import LONGEST_MESSAGE, Fault, shortened
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.values import to_value
from ctrlflow.ports.runner import CodeRunner, ForeignError

# It has one of the keys value, fault and error.
Result = dict[str, Any]

_LONGEST_STACK = 16_000

GONE: Result = {
    "fault": {"code": "worker-stopped", "message": "The step that asked for this is over.", "retryable": True}
}


def unwrap(result: Result) -> Any:
    if fault := result.get("fault"):
        asked = fault.get("retryAfterMs")
        raise Fault(fault["code"], fault["message"], fault["retryable"], fault.get("data"), asked)
    if thrown := result.get("error"):
        error = _error_named(thrown["name"])(thrown["message"])
        error.stack = thrown["stack"]
        raise error
    return result["value"]


def returned(value: object, what: str, limits: Limits) -> Result:
    if isinstance(value, Fault):  # as a step may, an effect may return one
        raise value
    return {"value": to_value(value, f"The result of {what}", limits).raw}


def raised(error: Exception, python: CodeRunner, limits: Limits) -> Result:
    if isinstance(error, Fault):
        try:
            data = to_value(error.data, f"The data of the fault {error.code}", limits).raw
        except CtrlflowError as misfit:
            return raised(misfit, python, limits)
        told = {
            "code": _text(error.code),
            "message": _text(error.message),
            "retryable": bool(error.retryable),
        }
        return {"fault": told | {"data": data, "retryAfterMs": getattr(error, "retry_after_ms", None)}}
    if isinstance(error, CtrlflowError):
        return raised(Fault(error.code, error.message, retryable=False), python, limits)
    stack = shortened(
        error.stack if isinstance(error, ForeignError) else python.describe(error), _LONGEST_STACK
    )
    return {"error": {"name": type(error).__name__, "message": _text(error), "stack": stack}}


def _text(given: object) -> str:
    return shortened(str(given), LONGEST_MESSAGE)


@lru_cache(maxsize=256)
def _error_named(name: str) -> type[ForeignError]:
    return type(name.replace("\0", ""), (ForeignError,), {})
