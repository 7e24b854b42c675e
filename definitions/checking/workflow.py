"""Checks a Workflow: its slots, its states, their guards, and that every way leads to an end."""

from collections.abc import Collection, Iterable, Mapping
from typing import get_args

from ctrlflow.definitions.checking.conditions import when_of
from ctrlflow.definitions.checking.domains import DataChecker
from ctrlflow.definitions.checking.guards import Guards
from ctrlflow.definitions.checking.members import contract, members, requirements, section
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.conditions import All
from ctrlflow.definitions.diagnostics import Place, Report, shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.workforce.definitions import End, Slot, State, Transition, Workflow, read_assignee
from ctrlflow.definitions.xnl.tree import Element

_SORTS = ("agent", "user")
_MOST_ATTEMPTS = 100


def check_workflow(root: Reader, version: str, data: DataChecker) -> Workflow:
    slots = {id: _slot(reader) for id, reader in section(root, "Slots", "Slot")}
    ids = [each.id for each in root.element.body if isinstance(each, Element) and each.id]
    input, guards = contract(root, "input", data), Guards()
    states, places = dict[str, State](), dict[str, Place]()
    for id, reader in members(root, "State"):
        places[id] = reader.element
        states[id] = _end(reader) if reader.has("end") else _state(id, reader, slots, ids, guards, data)
    first = next(iter(states), "")
    workflow = Workflow(root.element.id or "", version, first, states, slots, requirements(root), input)
    guards.check(workflow, root.report)
    if not root.element.body or (first and states[first].end):
        remedy = 'Begin its [] with <State #review { slot = "reviewer" } [ <Transition …> ]>.'
        root.report.error(
            root.element, "invalid-workflow", "The Workflow does not begin with a state of work", remedy
        )
    elif first and all(each.to in states for state in states.values() for each in state.transitions):
        _check_ways(workflow, places, root.report)
    return workflow


def _slot(reader: Reader) -> Slot:
    reader.value("accepts", '["agent" "user"]')
    accepts, assignee = reader.strings("accepts", '["agent" "user"]'), reader.string("assignee")
    for sort in sorted(set(accepts).difference(_SORTS)):
        remedy = 'Give "agent", "user" or both. A slot for users also takes groups.'
        reader.report.error(
            reader.place("accepts"), "invalid-attribute", f"accepts holds {shorten(sort)}", remedy
        )
    try:
        slot = Slot(accepts, assignee and read_assignee(assignee))
    except CtrlflowError as error:
        reader.report.refusal(reader.place("assignee"), "invalid-account", error)
        return Slot(accepts)
    if slot.assignee and accepts and not slot.takes(slot.assignee):
        message = f"The slot does not accept {slot.assignee}"
        reader.report.error(reader.place("assignee"), "invalid-assignee", message, "Change one of the two.")
    return slot


def _end(reader: Reader) -> State:
    work = [name for name in ("slot", "output", "maxAttempts") if reader.has(name)] + ["Transition"] * bool(
        reader.body()
    )
    if work:
        message = f"An end has no {work[0]}"
        reader.report.error(reader.element, "invalid-workflow", message, "Remove that, or remove end.")
    return State(end=reader.choice("end", get_args(End), required=True))


def _state(
    id: str,
    reader: Reader,
    slots: Collection[str],
    states: Collection[str],
    guards: Guards,
    data: DataChecker,
) -> State:
    report, slot = reader.report, reader.string("slot", '"reviewer"')
    if slot and slot not in slots:
        remedy = suggest(slot, slots, f"Add <Slot #{shorten(slot)} …> to the Slots in the Workflow's ().")
        report.error(reader.place("slot"), "unknown-slot", f"There is no slot {shorten(slot)}", remedy)
    transitions: list[Transition] = []
    for name, each in members(reader, "Transition"):
        to, read_before = each.string("to", '"release"'), len(guards.read)
        if to and to not in states:
            remedy = suggest(to, states, f"Add <State #{shorten(to)} …>.")
            report.error(each.place("to"), "unknown-state", f"There is no state {shorten(to)}", remedy)
        if shadow := next((t for t in transitions if t.when == All()), None):
            message = f"#{shorten(shadow.id)} has no When and comes first, so this one is never taken"
            remedy = "Put the Transition with no When last."
            report.error(each.element, "unreachable-transition", message, remedy)
        when = when_of(each, guards.vocabulary(id))
        transitions.append(Transition(name, to or "", when, guards.read_approval(since=read_before)))
    if (attempts := reader.count("maxAttempts") or 1) > _MOST_ATTEMPTS:
        remedy = f"Give up to {_MOST_ATTEMPTS}. To try again after a pause, use a Retry in the Agent's flow."
        report.error(reader.place("maxAttempts"), "invalid-attribute", f"maxAttempts is {attempts}", remedy)
    output, description = contract(reader, "output", data), reader.string("description")
    return State(slot or "", output, attempts, tuple(transitions), None, description)


def _check_ways(workflow: Workflow, places: Mapping[str, Place], report: Report) -> None:
    onwards = {id: [each.to for each in state.transitions] for id, state in workflow.states.items()}
    backwards = {id: [before for before, tos in onwards.items() if id in tos] for id in onwards}
    reached = _closure([workflow.first], onwards)
    ending = _closure((id for id, state in workflow.states.items() if state.end), backwards)
    for id, place in places.items():
        if id not in reached:
            message = f"No Transition leads from #{shorten(workflow.first)} to #{shorten(id)}"
            report.error(place, "unreachable-state", message, "Add one, or remove the state.")
        if id not in ending:
            remedy = 'Add a Transition towards a state such as <State #closed { end = "done" }>.'
            report.error(place, "no-way-to-end", f"No end can be reached from #{shorten(id)}", remedy)


def _closure(starts: Iterable[str], edges: Mapping[str, list[str]]) -> list[str]:
    found = list(starts)
    for id in found:  # which grows
        found += [each for each in dict.fromkeys(edges[id]) if each not in found]
    return found
