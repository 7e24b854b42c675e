"""The statements that wait for a time or a signal: Timeout, Delay, Timer and ExternalJob."""

from collections.abc import Callable

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Scope
from ctrlflow.definitions.dates import DATE_REMEDY, read_date
from ctrlflow.definitions.diagnostics import shorten

_Time = int | plan.InputRef | None


def timeout(id: str, reader: Reader, scope: Scope) -> plan.Timeout:
    length, until = _deadline(reader, "timeoutMs", reader.timeout, "5000")
    return plan.Timeout(id, scope.body_under("Timeout", reader), length, until)


def delay(id: str, reader: Reader, scope: Scope) -> plan.Delay:
    if scope.profile != "InstantCtrlFlow":
        scope.forbid(reader.element, "Delay needs an InstantCtrlFlow", "Use Timer, which survives restarts.")
    return plan.Delay(id, reader.input_ref("durationMs") or reader.duration("durationMs", "1000") or 0)


def timer(id: str, reader: Reader, scope: Scope) -> plan.Timer:
    if scope.profile == "InstantCtrlFlow":
        remedy = "Use Delay, or make the root a WorkCtrlFlow."
        scope.forbid(reader.element, "Timer needs a durable flow", remedy)
    return plan.Timer(id, *_deadline(reader, "durationMs", reader.duration, "1000"))


def external_job(id: str, reader: Reader, scope: Scope) -> plan.ExternalJob:
    if scope.profile == "InstantCtrlFlow":
        scope.forbid(reader.element, "ExternalJob needs a durable flow", "Make the root a WorkCtrlFlow.")
    kind = reader.literal("signalKind", '"job.completed"')
    key = reader.input_ref("signalKey") or reader.literal("signalKey", '"my-job"')
    if scope.crowded and isinstance(key, str):
        reader.report.warning(
            reader.place("signalKey"),
            "constant-signal-key",
            "Several items of the ForEach wait with this one key, so a signal may reach the wrong item",
            'Take the key from the item, as in signalKey = "input://id".',
        )
    length, until = _deadline(reader, "timeoutMs", reader.timeout, None)
    config = reader.json("config") or "{}"
    return plan.ExternalJob(
        id, kind or "", key or "", length, config, until, reader.flag("correlate"), reader.literal("into")
    )


def _deadline(
    reader: Reader, duration: str, read: Callable[[str, str | None], int | None], example: str | None
) -> tuple[_Time, _Time]:
    """The duration and the date. With an `example` of the duration, one of the two is required."""
    dated = reader.has("until")
    if dated and reader.has(duration):
        message = f"{reader.element.tag} has both {duration} and until"
        reader.report.error(reader.element, "deadline-conflict", message, "Keep one of the two.")
    length = reader.input_ref(duration) or read(duration, None if dated else example)
    return length, reader.input_ref("until") or _date(reader)


def _date(reader: Reader) -> int | None:
    text = reader.string("until", code="invalid-date")
    try:
        return None if text is None else read_date(text)
    except ValueError as cause:
        message = f'until is "{shorten(text or "")}", which {cause}'
        reader.report.error(reader.place("until"), "invalid-date", message, DATE_REMEDY)
        return None
