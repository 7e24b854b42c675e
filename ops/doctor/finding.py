"""One thing that the doctor has to say."""

from collections.abc import AsyncIterator
from typing import Literal

import msgspec

from ctrlflow.definitions.errors import CtrlflowError


class Finding(msgspec.Struct, frozen=True):
    check: str
    status: Literal["ok", "unchecked", "warning", "problem"]
    message: str
    code: str | None = None
    remedy: str | None = None
    run: str | None = None


Findings = AsyncIterator[Finding]


def refused(check: str, error: CtrlflowError) -> Finding:
    """An error's message ends with its remedy."""
    cause, stop, remedy = error.message.rpartition(". ")
    return Finding(check, "problem", f"{cause}." if stop else remedy, error.code, remedy if stop else None)
