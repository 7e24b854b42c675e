"""Faults: technical failures, as code raises them and as runs record them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.values import Value, encode, nested_deeper

LONGEST_MESSAGE = 4000
# What is left of a tree of causes that has outgrown the limits on a value.
_MOST_ROOT_CAUSES = 20


class Fault(Exception):
    """Raise or return this from a flow's function to fail its statement with a code of your own."""

    def __init__(self, code: str, message: str, retryable: bool = True, data: Any = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.data = data

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class FaultRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fault as it travels through a run and appears in JSON."""

    code: str
    message: str
    retryable: bool
    path: str
    data: Any = None
    causes: "tuple[FaultRecord, ...]" = ()
    traceback: str | None = None

    @staticmethod
    def of(value: Value) -> "FaultRecord":
        return msgspec.json.decode(value.json, type=FaultRecord)

    def as_value(self) -> Value:
        return Value(encode(self))

    def root_causes(self) -> "Iterator[FaultRecord]":
        if not self.causes:
            yield self
        for cause in self.causes:
            yield from cause.root_causes()


def caused_by(
    code: str, summary: str, path: str, causes: Sequence[FaultRecord], limits: Limits
) -> FaultRecord:
    """A fault that sums up others. It is worth a retry only if one of them is."""
    root = next(causes[-1].root_causes())
    message = f"{summary}, {'the last ' if len(causes) > 1 else ''}with {root.code}: {root.message}"
    fault = FaultRecord(code, message, any(cause.retryable for cause in causes), path, causes=tuple(causes))
    json = encode(fault)
    if len(json) <= limits.max_value_bytes and not nested_deeper(json, limits.max_value_depth):
        return fault
    roots = islice(fault.root_causes(), _MOST_ROOT_CAUSES)
    return msgspec.structs.replace(fault, causes=tuple(msgspec.structs.replace(r, data=None) for r in roots))


def shortened(text: str, most: int) -> str:
    """Text from users' code, made safe to store: of a bounded length, with no lone surrogate."""
    if len(text) > most:
        text = f"{text[: most // 2]} [...] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
