"""What statements take from their input: `input://` values, and the object that `into` adds to."""

from typing import Any

import msgspec

from ctrlflow.actors.run.logic import Context, Finish, Next
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions.accounts import Sort, read_account
from ctrlflow.definitions.dates import DATE_REMEDY, read_date
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.limits import LONGEST_TEXT, Limits
from ctrlflow.definitions.paths import Missing, describe, fill, find, whole_number
from ctrlflow.definitions.plan import MAX_DURATION_MS, CallFlow, ExternalJob, InputRef, Timeout
from ctrlflow.definitions.values import Value, decode

_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def signal_key(given: str | InputRef, frame: Frame, name: str = "signalKey") -> str:
    if isinstance(given, str):
        return given
    found = _find(given, name, frame)
    key = str(number) if (number := whole_number(found)) is not None else found
    if isinstance(key, str) and 0 < len(key) <= LONGEST_TEXT and "\0" not in key:
        return key
    remedy = f"Give a whole number, or a string of 1 to {LONGEST_TEXT:,} characters with no NUL."
    raise _invalid(given, name, frame, f"it is {describe(found)}", remedy)


def call_key(call: CallFlow, frame: Frame) -> str | None:
    return None if call.key is None else signal_key(call.key, frame, "key")


def duration(given: int | InputRef, name: str, least: int, frame: Frame) -> int:
    if isinstance(given, int):
        return given
    found = _find(given, name, frame)
    if (number := whole_number(found)) is not None and least <= number <= MAX_DURATION_MS:
        return number
    remedy = f"Give a number of whole milliseconds from {least} to {MAX_DURATION_MS:,}."
    raise _invalid(given, name, frame, f"it is {describe(found)}", remedy)


def date(given: int | InputRef, frame: Frame) -> int:
    if isinstance(given, int):
        return given
    found = _find(given, "until", frame)
    cause = f"it is {describe(found)}"
    if isinstance(found, str):
        try:
            return read_date(found)
        except ValueError as error:
            cause += f", which {error}"
    raise _invalid(given, "until", frame, cause, DATE_REMEDY)


def owner(given: str | InputRef, frame: Frame) -> str:
    if isinstance(given, str):
        return given
    return _account(_find(given, "ownerAccount", frame), None, given, "ownerAccount", frame)


def excluded(given: str | InputRef, frame: Frame) -> list[str]:
    if isinstance(given, str):
        return [given]
    found = _find(given, "exclude", frame)
    return [
        _account(each, "user", given, "exclude", frame)
        for each in (found if isinstance(found, list) else [found])
    ]


def timeout_at(statement: Timeout | ExternalJob, frame: Frame, run: Context) -> int | None:
    if statement.timeout_ms is not None:
        return run.now + duration(statement.timeout_ms, "timeoutMs", 1, frame)
    return None if statement.until is None else date(statement.until, frame)


def time_allowed(statement: Timeout | ExternalJob, frame: Frame) -> str:
    """For the message of the fault `timeout`."""
    if statement.timeout_ms is not None:
        return f"within {duration(statement.timeout_ms, 'timeoutMs', 1, frame):,} ms"
    assert statement.until is not None
    return f"by {timestamp(date(statement.until, frame))}"


def filled(template: object, input: object, limits: Limits) -> Any:
    """With its `input://` references replaced."""
    try:
        return fill(template, {"input": input}, limits)
    except CtrlflowError as error:
        if error.code != "invalid-fact-ref":
            raise
        cause = error.message.rpartition(". ")[0]
        raise CtrlflowError(
            "invalid-input-ref", f"{cause}. Correct the path, or the statement before."
        ) from None


def check_into(into: str | None, frame: Frame) -> None:
    if into is not None and not frame.value.json.startswith(b"{"):
        raise CtrlflowError(
            "input-not-object",
            f"{frame.path} is to put its result into the field {shorten(into)!r} of its input, but that is "
            f"{describe(decode(frame.value.json))}. Give it an object, or remove into.",
        )


def finish_into(into: str | None, result: Value, frame: Frame, run: Context) -> Next:
    if into is None:
        return Finish(result)
    return run.finish_with({**_split_object(frame.value.json), into: result.raw}, frame)


def _find(ref: InputRef, name: str, frame: Frame) -> object:
    try:
        return find(decode(frame.value.json), ref.steps, "the input")
    except Missing as cause:
        raise _invalid(
            ref, name, frame, str(cause), "Correct the path, or the statement before this one."
        ) from None


def _account(found: object, only: Sort | None, ref: InputRef, name: str, frame: Frame) -> str:
    try:
        return read_account(found if (number := whole_number(found)) is None else str(number), only)
    except CtrlflowError as error:
        cause, _, remedy = error.message.rpartition(". ")
        raise _invalid(ref, name, frame, cause, remedy) from None


def _invalid(ref: InputRef, name: str, frame: Frame, cause: str, remedy: str) -> CtrlflowError:
    message = f"{frame.path} cannot take its {name} from {shorten(str(ref))}: {cause}. {remedy}"
    return CtrlflowError("invalid-input-ref", message)
