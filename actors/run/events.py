"""The Facts in which a run tells of its calls, its handlers and its end."""

from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.run.commands import Answer, Outcome
from ctrlflow.actors.run.logic import Callee
from ctrlflow.actors.run.state import Frame, Header
from ctrlflow.definitions.faults import FaultRecord, bare

# An event shows a fault, and a run's input and output, in full up to this size.
OUTCOME_BYTES = 128 * 1024


def call_ended(turn: Turn, callee: Callee, outcome: Outcome) -> None:
    if not isinstance(outcome, Answer):
        what, data = "step.failed", turn.show("fault", outcome.as_value(), OUTCOME_BYTES)
    elif callee.role == "step":
        what, data = "step.completed", turn.show("output", outcome.value)
    elif callee.role == "predicate":
        what, data = "predicate.answered", {"answer": outcome.value.raw}
    else:
        what, data = "items.selected", {"count": len(outcome.value.items)}
    data["path"] = callee.path
    turn.facts.append((what, data))


def handler_started(turn: Turn, ensure: Frame, outlived: list[str]) -> None:
    on = "fault" if ensure.phase == "on-fault" else "cancel"
    late = {"stillRunning": outlived} if outlived else {}
    turn.facts.append(("handler.started", {"path": ensure.path, "on": on, **late}))


def handler_ended(turn: Turn, ensure: Frame, fault: FaultRecord | None) -> None:
    data = turn.show("fault", fault.as_value(), OUTCOME_BYTES) if fault else {}
    turn.facts.append(("handler.failed" if fault else "handler.completed", {"path": ensure.path, **data}))


def run_ended(turn: Turn, header: Header) -> None:
    assert header.ending and header.result
    name = {"completed": "output", "failed": "fault", "cancelled": "reason"}[header.ending]
    data = {"flow": header.flow, **turn.show(name, header.result, OUTCOME_BYTES)}
    if "faultRef" in data:
        data["fault"] = bare(FaultRecord.of(header.result))
    if header.rare.handler_faults:
        data["handlerFaults"] = [fault.raw for fault in header.rare.handler_faults]
    if header.rare.displaced:
        data["causes"] = [fault.raw for fault in header.rare.displaced]
    if header.rare.forced and header.ending == "cancelled":
        data["forced"] = True
    turn.facts.append((header.ending, data))
