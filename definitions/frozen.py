"""Refuses a frozen definition that the checker cannot have made, as one written or changed by hand.

Decoding vouches only for the types. The rest would be stored, and fail each time that it was used.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from zoneinfo import available_timezones

import msgspec
from cronsim import CronSimError

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.conditions import TESTS, Check, Condition, Not
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.fact_types import check_pattern
from ctrlflow.definitions.limits import LONGEST_TEXT, Limits, setting
from ctrlflow.definitions.paths import is_reference
from ctrlflow.definitions.plan import LEAST_PERIOD_MS, MAX_DURATION_MS
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.schedules import Schedule
from ctrlflow.definitions.values import encode, nested_deeper
from ctrlflow.definitions.workforce.definitions import Definition, Workflow

Frozen = Revision | Automation | Definition

_NEEDED = {"StartFlow": "flow", "Signal": "signalKey", "Cancel": "run", "EmitFact": "type"}
_zones = cache(available_timezones)


def check_frozen(definitions: Iterable[Frozen], limits: Limits, code: str) -> None:
    for each in definitions:
        kind, name = (
            ("flow", each.plan.flow) if isinstance(each, Revision) else (type(each).__name__, each.name)
        )
        if flaw := next(_flaws(each, name, limits), None):
            remedy = "Write it in XNL, and let the command or the client freeze it"
            raise CtrlflowError(code, f"The {kind} {shorten(name)!r} {flaw}. {remedy}.")


def _flaws(definition: Frozen, name: str, limits: Limits) -> Iterator[str]:
    """Only the first is asked for, so each check may rely on those before it."""
    if not 0 < len(name) <= LONGEST_TEXT or "\0" in name:
        yield "has a name that is empty, is too long or holds a NUL"
    match definition:
        case Automation():
            yield from _of_automation(definition, limits)
        case Workflow():
            yield from _of_workflow(definition, limits)
        case Revision():
            try:
                msgspec.msgpack.encode(definition.plan)  # as the store will
            except OverflowError:
                yield "has a number of more than 64 bits"


def _of_automation(automation: Automation, limits: Limits) -> Iterator[str]:
    if (automation.fact is None) == (automation.schedule is None):
        yield "has both or neither of fact and schedule"
    if automation.schedule:
        yield from _of_schedule(automation.schedule)
    if automation.fact is not None:
        try:
            check_pattern(automation.fact)
        except CtrlflowError:
            yield f"listens to {shorten(automation.fact)!r}, which is no pattern of Facts' types"
    effect = automation.effect
    for name in (_NEEDED.get(automation.then), "goal" if "goalPrefix" in effect else None):
        if name and name not in effect:
            yield f"has no {name} in its effect"
    if "then" in effect:
        yield "has a second then in its effect"
    yield from _of_templates((automation.dedupe_key, *effect.values()), limits)
    yield from _of_condition(automation.when, ("fact",), limits)


def _of_schedule(schedule: Schedule) -> Iterator[str]:
    if (schedule.cron is None) == (schedule.every_ms is None):
        yield "has both or neither of cron and every_ms"
    if schedule.timezone != "UTC" and schedule.timezone not in _zones() - {"localtime"}:
        yield f"has {shorten(schedule.timezone)!r}, which is no time zone"
    if schedule.every_ms is not None and not LEAST_PERIOD_MS <= schedule.every_ms <= MAX_DURATION_MS:
        yield f"has an every_ms that is not from {LEAST_PERIOD_MS} to {MAX_DURATION_MS:,}"
    if schedule.cron is not None and not _is_cron(schedule.cron):
        yield f"has {shorten(schedule.cron)!r}, which is no cron expression"


def _is_cron(text: str) -> bool:
    try:
        return len(text.split()) == 5 and Schedule(text).after(0) is not None
    except (CronSimError, ValueError):
        return False


def _of_workflow(workflow: Workflow, limits: Limits) -> Iterator[str]:
    transitions = [each for state in workflow.states.values() for each in state.transitions]
    for name in (workflow.first, *(each.to for each in transitions)):
        if name not in workflow.states:
            yield f"leads to {shorten(name)!r}, which is none of its states"
    for state in workflow.states.values():
        if not state.end and state.slot not in workflow.slots:
            yield f"gives work to {shorten(state.slot)!r}, which is none of its slots"
    for transition in transitions:
        yield from _of_condition(transition.when, ("result", "issue"), limits)


def _of_condition(
    condition: Condition, schemes: tuple[str, ...], limits: Limits, depth: int = 0
) -> Iterator[str]:
    if depth > 2 * limits.max_xnl_depth:  # a Not of several is also an All
        yield f"has conditions that are nested deeper than {setting('max_xnl_depth')} allows"
    elif not isinstance(condition, Check):
        for member in (condition.member,) if isinstance(condition, Not) else condition.members:
            yield from _of_condition(member, schemes, limits, depth + 1)
    elif condition.test not in TESTS:
        yield f"has the test {shorten(condition.test)!r}, which is none of {', '.join(TESTS)}"
    elif not is_reference(condition.value, schemes):
        yield f"checks {shorten(condition.value)!r}, which is no {schemes[0]}:// reference"
    else:
        yield from _of_templates((condition.operand,), limits)


def _of_templates(templates: Iterable[object], limits: Limits) -> Iterator[str]:
    if any(nested_deeper(encode(each), limits.max_value_depth) for each in templates):
        yield f"has a value that is nested deeper than {setting('max_value_depth')} allows"
