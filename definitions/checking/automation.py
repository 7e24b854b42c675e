"""Checks an Automation: its On, its When and its Then."""

import re
import sys
from collections.abc import Callable
from typing import Any, cast

from ctrlflow.definitions.automation import Automation, Then
from ctrlflow.definitions.capabilities import Notice
from ctrlflow.definitions.checking.calls import read_started_flow
from ctrlflow.definitions.checking.conditions import when_of
from ctrlflow.definitions.checking.config import Resolver
from ctrlflow.definitions.checking.documents import Documents
from ctrlflow.definitions.checking.effects import check_argument, parameter_name
from ctrlflow.definitions.checking.fact_refs import FACT, SCHEMES, mentions_fact, template
from ctrlflow.definitions.checking.header import METADATA, check_header, use_only_config
from ctrlflow.definitions.checking.profiles import is_fqn
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.schedule import check_schedule
from ctrlflow.definitions.checking.scope import Call
from ctrlflow.definitions.conditions import All
from ctrlflow.definitions.diagnostics import Report, shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.fact_types import OURS, OWN_TYPES, check_pattern, check_type, matches
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.paths import describe, is_reference, whole_number
from ctrlflow.definitions.schedules import Schedule
from ctrlflow.definitions.values import encode
from ctrlflow.definitions.workforce.orders import read_creation, read_submission
from ctrlflow.definitions.xnl.tree import Element

Attributes = dict[str, Any]

_IN_DATA = re.compile(r'"fact://data/([^/"]+)')
_OF_TICKS = ("scheduledAt", "date", "localTime")
_FOR_SCHEDULES = ("timezone", "catchUp", "overlap")


class _StrictReader(Reader):
    """Ignoring a misspelt or misplaced condition would fire on everything."""

    def _unknown_child(self, child: Element) -> None:
        message = f"{self.element.tag} takes no {shorten(child.tag)} in its ()"
        remedy = "Write <On { … }>, <When [ conditions ]> and <Then [ effect ]> in the Automation's ()."
        self.report.error(child, "invalid-automation", message, remedy)


def check_automation(
    root: Element, documents: Documents, calls: list[Call], limits: Limits, report: Report
) -> Automation:
    """Adds the flow that it starts to `calls`."""
    resolver = Resolver(limits, report)
    reader = _StrictReader(root, resolver, report)
    use_only_config(reader, documents, resolver)
    version = check_header(root, limits, report)
    on = _section(reader, "On", '<On { fact = "order.placed" }>')
    fact, schedule, dedupe_key = _on(on) if on else (None, None, None)
    when = when_of(reader, FACT)
    then, effect = _then(_section(reader, "Then", "<Then [ <StartFlow { … }> ]>"), calls)
    reader.finish(metadata=METADATA)
    automation = Automation(root.id or "", version, then, effect, fact, schedule, dedupe_key, when)
    if on and not report.failed:
        _check_together(automation, on)
    return automation


def _section(root: Reader, tag: str, example: str) -> Reader | None:
    if element := root.child(tag):
        return root.reader(element)
    root.report.error(
        root.element, "invalid-automation", f"Automation has no {tag}", f"Add {example} to its ()."
    )
    return None


def _on(on: Reader) -> tuple[str | None, Schedule | None, Any]:
    triggers = [name for name in ("fact", "cron", "everyMs") if on.has(name)]
    if len(triggers) != 1:
        message = f"On has {' and '.join(triggers) or 'nothing to react to'}"
        on.report.error(on.element, "invalid-automation", message, "Give it one of fact, cron and everyMs.")
    listens = "fact" in triggers
    for name in _FOR_SCHEDULES if listens else ("dedupeKey",):
        if on.has(name):
            message = f"{name} is for {'a schedule' if listens else 'Facts'}"
            on.report.error(on.place(name), "invalid-automation", message, "Remove it.")
    read = (_pattern(on), None, _dedupe_key(on)) if listens else (None, check_schedule(on), None)
    on.finish()
    return read


def _pattern(on: Reader) -> str | None:
    pattern, place = on.string("fact", code="invalid-fact-type"), on.place("fact")
    if pattern is None:
        return None
    try:
        check_pattern(pattern)
    except CtrlflowError as error:
        on.report.refusal(place, "invalid-fact-type", error)
        return None
    if pattern.lower().startswith(OURS) and not any(matches(pattern, type) for type in OWN_TYPES):
        sent_as = pattern.removeprefix(f"{OURS}fact.").removeprefix(f"{OURS}events.fact.")
        remedy = suggest(pattern, OWN_TYPES, "Give one such as ctrlflow.task.overdue or ctrlflow.run.failed.")
        remedy = remedy if sent_as == pattern else f"That is its subject. Give only its type, {sent_as}."
        on.report.error(place, "invalid-fact-type", f"No Fact has the type {shorten(pattern)}", remedy)
    return pattern


def _dedupe_key(on: Reader) -> Any:
    given = template(on, "dedupeKey")
    remedy = 'Take it from the Fact, as in "fact://data/orderId".'
    if given and given["dedupeKey"] in (None, ""):
        message = f"dedupeKey is {describe(given['dedupeKey'])}"
        on.report.error(on.place("dedupeKey"), "invalid-attribute", message, remedy)
    elif given and b'"fact://' not in encode(given):
        message = "This dedupeKey is the same for every Fact, so the Automation fires only once, ever"
        on.report.warning(on.place("dedupeKey"), "constant-dedupe-key", message, remedy)
    return given.get("dedupeKey")


def _then(then: Reader | None, calls: list[Call]) -> tuple[Then, Attributes]:
    chosen: tuple[Then, Attributes] = ("Cancel", {})
    if then is None:
        return chosen
    for effect in then.members(tuple(_EFFECTS), "invalid-automation"):
        chosen = cast(Then, effect.element.tag), _EFFECTS[effect.element.tag](effect, calls)
    if len(then.element.body) != 1:
        message = f"Then has {len(then.element.body)} effects"
        remedy = "Give it one. For several, start a flow, or write an Automation for each."
        then.report.error(then.element, "invalid-automation", message, remedy)
    then.finish()
    return chosen


def _start_flow(effect: Reader, calls: list[Call]) -> Attributes:
    call = read_started_flow(effect, calls)
    names = _names(effect, id=None, idPrefix=None, scope=None)
    if "id" in names and not mentions_fact(names["id"] + names.get("idPrefix", "")):
        message = "This id is the same for every firing, so only the first starts a run"
        remedy = 'Take it from the Fact, as in "fact://id", with this text as its idPrefix. Or leave it out.'
        effect.report.warning(effect.place("id"), "constant-run-id", message, remedy)
    return {"flow": call.flow if call else "", **names, **template(effect, "input")}


def _signal(effect: Reader, calls: list[Call]) -> Attributes:
    names = _names(effect, run=None, idPrefix=None, signalKind='"job.completed"', signalKey='"my-job"')
    return names | template(effect, "payload") | template(effect, "fault")


def _cancel(effect: Reader, calls: list[Call]) -> Attributes:
    return _names(effect, run='"fact://data/orderId"', idPrefix=None, reason=None)


def _emit_fact(effect: Reader, calls: list[Call]) -> Attributes:
    names = _names(effect, type='"order.large"', subject=None)
    if "type" in names and not is_reference(names["type"], SCHEMES):
        try:
            check_type(names["type"])
        except CtrlflowError as error:
            effect.report.refusal(effect.place("type"), "invalid-fact-type", error)
    return names | template(effect, "data")


def _notify(effect: Reader, calls: list[Call]) -> Attributes:
    required = {"recipient": '"user:ana"', "title": '"An order has failed"'}
    given: Attributes = {}
    for name in ("recipient", "title", "topic", "body", "window", "timezone", "windowAt"):
        for value in template(effect, name, required.get(name)).values():
            given[parameter := parameter_name(name)] = value
            if not is_reference(value, SCHEMES):
                check_argument(Notice, parameter, value, "Notify", effect.place(name), effect.report)
    if "window" in given:
        given.setdefault("window_at", "fact://time")
    return given


def _create_issue(effect: Reader, calls: list[Call]) -> Attributes:
    given = _names(
        effect, workflow='"acme.ReleaseReview"', goal=None, goalPrefix=None, owner=None, requester=None
    )
    for name in ("input", "assignees", "resources", "dependsOn"):
        given |= template(effect, name)
    if (workflow := given.get("workflow")) and not (is_fqn(workflow) or is_reference(workflow, SCHEMES)):
        message, remedy = (
            f'"{shorten(workflow)}" names no Workflow',
            'Give a dotted name, as in "acme.Release".',
        )
        effect.report.error(effect.place("workflow"), "invalid-attribute", message, remedy)
    if "goalPrefix" in given and "goal" not in given:
        remedy = 'Add goal = "fact://data/name".'
        effect.report.error(
            effect.place("goalPrefix"), "invalid-attribute", "There is no goal to put it before", remedy
        )
    _check_literals(effect, read_creation, {"workflow": "a.B"}, given)
    return given


def _submit_result(effect: Reader, calls: list[Call]) -> Attributes:
    given = _names(effect, issue='"fact://data/issue"', state=None, revision=None)
    given |= template(effect, "result") | template(effect, "attempt")
    if not (effect.has("attempt") or effect.has("state")):
        message = (
            "SubmitResult names neither an attempt nor a state, so a late result would pass for a later one"
        )
        remedy = 'Add attempt = "fact://data/attempt", or state = "review".'
        effect.report.error(effect.element, "missing-attribute", message, remedy)
    _check_literals(effect, read_submission, {"issue": "a-1", "state": "a"}, given)
    return given


def _check_literals(
    effect: Reader, read: Callable[[Attributes, Limits], object], least: Attributes, given: Attributes
) -> None:
    for name, value in given.items():
        if name != "goalPrefix" and b'"fact://' not in encode(value):
            try:
                read(least | {name: value}, Limits(max_issue_bytes=sys.maxsize))
            except CtrlflowError as error:
                effect.report.refusal(effect.place(name), "invalid-attribute", error)


def _names(effect: Reader, **examples: str | None) -> Attributes:
    """Attributes that are text or a reference. One with an example is required."""
    names: Attributes = {}
    for name, example in examples.items():
        for given in template(effect, name, example).values():
            if isinstance(given, str) and given:
                names[name] = given
            elif (number := whole_number(given)) is not None:
                names[name] = str(number)
            else:
                remedy = 'Give a string that is not empty, or a reference such as "fact://data/id".'
                message = f"{name} is {describe(given)}"
                effect.report.error(effect.place(name), "invalid-attribute", message, remedy)
    return names


def _check_together(automation: Automation, on: Reader) -> None:
    if automation.schedule and automation.schedule.overlap == "skip" and automation.then != "StartFlow":
        message = f"overlap is about the run that the last tick started, and {automation.then} starts none"
        on.report.error(on.place("overlap"), "invalid-automation", message, "Remove it.")
    for field in _IN_DATA.findall(encode(automation).decode()) if automation.schedule else ():
        if field not in _OF_TICKS:
            remedy = f"Its data has {', '.join(_OF_TICKS)}."
            on.report.warning(on.element, "unknown-fact-attribute", f"A tick has no {shorten(field)}", remedy)
    caused = [automation.effect["type"]] if automation.then == "EmitFact" else []
    if automation.then == "Notify":
        caused = [type for type in OWN_TYPES if type.startswith((f"{OURS}notification.", f"{OURS}delivery."))]
    if automation.then == "StartFlow":
        caused = [f"{OURS}run.{what}" for what in ("started", "step.completed", "completed", "failed")]
    if automation.then == "CreateIssue":
        caused = [type for type in OWN_TYPES if type.startswith(f"{OURS}issue.")]
    heard = [type for type in caused if automation.fact and matches(automation.fact, type)]
    if heard and automation.when == All():
        message = f"Its own effect can lead to {shorten(heard[0])}, which would fire it again"
        remedy = "Listen to fewer types, or add a When that leaves its own out."
        on.report.warning(on.place("fact"), "automation-loop", message, remedy)


_EFFECTS: dict[str, Callable[[Reader, list[Call]], Attributes]] = {
    "StartFlow": _start_flow,
    "Signal": _signal,
    "Cancel": _cancel,
    "EmitFact": _emit_fact,
    "Notify": _notify,
    "CreateIssue": _create_issue,
    "SubmitResult": _submit_result,
}
