"""Faults: technical failures, as code raises them and as runs record them."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.plan import MAX_DURATION_MS
from ctrlflow.definitions.values import Value, encode, nested_deeper

LONGEST_MESSAGE = 4000
# What is left of a tree of causes that has outgrown the limits on a value.
_MOST_ROOT_CAUSES = 20
MOST_HANDLER_FAULTS = 20
_MOST_ATTACHED_BYTES = 32 * 1024


class Fault(Exception):
    """Raise or return this from a flow's function to fail its statement with a code of your own."""

    def __init__(
        self,
        code: str,
        message: str,
        retryable: bool = True,
        data: Any = None,
        retry_after_ms: float | None = None,
    ) -> None:
        backoff_asked_by(code, retry_after_ms)
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.data = data
        self.retry_after_ms = retry_after_ms

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class FaultRecord(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A fault as it travels through a run and appears in JSON."""

    code: str
    message: str
    retryable: bool
    path: str
    data: Any = None
    causes: "tuple[FaultRecord, ...]" = ()
    traceback: str | None = None
    retry_after_ms: int | None = None
    handler_faults: "tuple[FaultRecord, ...]" = ()
    displaced: bool = False  # as a cause: it was on its way up when a cancellation took its place

    @staticmethod
    def of(value: Value) -> "FaultRecord":
        return msgspec.json.decode(value.json, type=FaultRecord)

    def as_value(self) -> Value:
        return Value(encode(self))

    def root_causes(self) -> "Iterator[FaultRecord]":
        causes = [cause for cause in self.causes if not cause.displaced]
        if not causes:
            yield self
        for cause in causes:
            yield from cause.root_causes()


def caused_by(
    code: str, summary: str, path: str, causes: Sequence[FaultRecord], limits: Limits
) -> FaultRecord:
    """A fault that sums up others. It is worth a retry only if one of them is."""
    root = next(causes[-1].root_causes())
    message = f"{summary}, {'the last ' if len(causes) > 1 else ''}with {root.code}: {root.message}"
    retryable = [cause for cause in causes if cause.retryable]
    asked = max((c.retry_after_ms for c in retryable if c.retry_after_ms is not None), default=None)
    fault = FaultRecord(code, message, bool(retryable), path, causes=tuple(causes), retry_after_ms=asked)
    if _fits(fault, limits):
        return fault
    roots = islice(fault.root_causes(), _MOST_ROOT_CAUSES)
    return replace(
        fault, causes=tuple(replace(root, data=None, causes=(), handler_faults=()) for root in roots)
    )


def with_attached(
    fault: FaultRecord, of_handlers: Sequence[FaultRecord], displaced: Sequence[FaultRecord], limits: Limits
) -> FaultRecord:
    attached = (*fault.handler_faults, *of_handlers)[:MOST_HANDLER_FAULTS]
    whole = replace(fault, handler_faults=attached, causes=(*fault.causes, *displaced))
    if _fits(whole, limits):
        return whole
    causes = (*fault.causes, *map(bare, displaced))
    return replace(fault, handler_faults=tuple(map(bare, attached)), causes=causes)


def attachable(fault: FaultRecord) -> Value:
    """The fault, small enough for many to be listed together."""
    value = fault.as_value()
    return value if len(value.json) <= _MOST_ATTACHED_BYTES else bare(fault).as_value()


def bare(fault: FaultRecord) -> FaultRecord:
    """Without any part that can be large."""
    return FaultRecord(fault.code, fault.message, fault.retryable, fault.path, displaced=fault.displaced)


def as_backoff(given: object) -> int | None:
    """Whole milliseconds, from none for a time that has passed to a century. None if it is no number."""
    if isinstance(given, bool) or not isinstance(given, int | float) or given != given:
        return None
    return math.ceil(min(max(given, 0), MAX_DURATION_MS))


def backoff_asked_by(code: object, retry_after_ms: object) -> int | None:
    """For a Fault that users' code makes. Raises TypeError if it is neither a number nor None."""
    if (backoff := as_backoff(retry_after_ms)) is not None or retry_after_ms is None:
        return backoff
    remedy = "Give an int or a float of milliseconds."
    if isinstance(retry_after_ms, str | bytes):
        remedy = "Convert it. A Retry-After header counts seconds, so give float(header) * 1000."
    elif isinstance(retry_after_ms, timedelta):
        remedy = "Give its total_seconds() * 1000."
    given = f"the {type(retry_after_ms).__name__} {reprlib.repr(retry_after_ms)}"
    raise TypeError(
        f"retry_after_ms of the Fault {code!r} is {given}, not a number of milliseconds. {remedy}"
    )


def _fits(fault: FaultRecord, limits: Limits) -> bool:
    json = encode(fault)
    return len(json) <= limits.max_value_bytes and not nested_deeper(json, limits.max_value_depth)


def shortened(text: str, most: int) -> str:
    """Text from users' code, made safe to store: of a bounded length, with no lone surrogate."""
    if len(text) > most:
        text = f"{text[: most // 2]} [...] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
