"""Faults: technical failures, as code raises them and as runs record them."""

from collections.abc import Sequence
from typing import Any

import msgspec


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


def caused_by(code: str, message: str, path: str, causes: Sequence[FaultRecord]) -> FaultRecord:
    """A fault that sums up others. It is worth a retry only if one of them is."""
    return FaultRecord(code, message, any(cause.retryable for cause in causes), path, causes=tuple(causes))
