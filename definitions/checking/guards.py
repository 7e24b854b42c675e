"""What the guards of a Workflow read, and whether it declares that."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ctrlflow.definitions.checking.conditions import Vocabulary
from ctrlflow.definitions.checking.literal_refs import is_path
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.conditions import TESTS, Check
from ctrlflow.definitions.contracts import Contract
from ctrlflow.definitions.diagnostics import Place, Report, shorten, suggest
from ctrlflow.definitions.paths import is_reference
from ctrlflow.definitions.plan import StateField
from ctrlflow.definitions.workforce.definitions import Workflow

_SCHEMES = ("result", "issue")
_PLAIN = ("id", "project", "goal", "state", "entry", "attempt", "approval")
_NESTED = ("input", "results", "assignees", "resources")


class _Read(NamedTuple):
    state: str
    reference: str
    place: Place


class _Undeclared(Exception):
    """Has the cause and the remedy."""


class Guards:
    """They are checked last, since one may read the results of any state."""

    def __init__(self) -> None:
        self.read: list[_Read] = []
        self._checks: list[tuple[str, Check, Place]] = []  # each with its state

    def vocabulary(self, state: str) -> Vocabulary:
        def note(text: str, name: str, reader: Reader) -> None:
            if is_reference(text, _SCHEMES):
                self.read.append(_Read(state, text, reader.place(name)))

        def keep(check: Check, place: Place) -> None:
            self._checks.append((state, check, place))

        return Vocabulary(
            _SCHEMES, "the result or the Issue", '"result://verdict"', "invalid-guard", note, keep
        )

    def read_approval(self, since: int) -> bool:
        return any(each.reference == "issue://approval" for each in self.read[since:])

    def check(self, workflow: Workflow, report: Report) -> None:
        for state, reference, place in self.read:
            scheme, _, path = reference.partition("://")
            if not (path and is_path(reference)):
                remedy = 'Name a field, as in "result://verdict" or "issue://input/tag".'
                report.error(place, "invalid-guard", f'"{shorten(reference)}" is no path', remedy)
                continue
            try:
                steps = path.split("/")
                _in_issue(workflow, ["results", state, *steps] if scheme == "result" else steps)
            except _Undeclared as undeclared:
                report.error(place, "undeclared-field", *undeclared.args)
        for state, check, place in () if report.failed else self._checks:
            contract = (
                workflow.states[state].output if check.value.startswith("result://") else workflow.input
            )
            field = (contract or {}).get(check.value.removeprefix("result://").removeprefix("issue://input/"))
            if field and not _may_hold(check, field):
                message = f"{shorten(check.value)} is declared as {field.type}, so this Check never holds"
                report.error(place, "invalid-guard", message, "Correct the test or the declaration.")


def _may_hold(check: Check, field: StateField) -> bool:
    if check.test in ("equals", "in") and not is_reference(check.operand, _SCHEMES):
        choices = check.operand if check.test == "in" and isinstance(check.operand, list) else [check.operand]
        return any(each is None or is_reference(each, _SCHEMES) or field.accepts(each) for each in choices)
    wanted = TESTS[check.test].value
    return not wanted or any(each.endswith(field.type) for each in wanted)


def _in_issue(workflow: Workflow, steps: Sequence[str]) -> None:
    head, *rest = steps
    if head not in (known := (*_PLAIN, *_NESTED)):
        raise _Undeclared(
            f"An Issue has no {shorten(head)}", suggest(head, known, f"Read {', '.join(known)}.")
        )
    if head == "input":
        _in_contract(workflow.input, rest, "The Workflow's input")
    elif head == "results" and rest:
        _among(rest[0], [id for id, state in workflow.states.items() if not state.end], "issue://results")
        _in_contract(workflow.states[rest[0]].output, rest[1:], f"The output of #{shorten(rest[0])}")
    elif rest and head in _PLAIN:
        raise _Undeclared(f"issue://{head} has no {shorten(rest[0])}", "Shorten the path.")
    elif rest:
        _among(
            "/".join(rest), workflow.slots if head == "assignees" else workflow.requires, f"issue://{head}"
        )


def _in_contract(contract: Contract | None, steps: Sequence[str], whole: str) -> None:
    if steps:
        _among(steps[0], contract or (), whole)
    if contract and len(steps) > 1 and (type := contract[steps[0]].type) not in ("object", "array"):
        raise _Undeclared(
            f"{shorten(steps[0])} is a {type}, which has no {shorten(steps[1])}", "Shorten the path."
        )


def _among(name: str, known: Collection[str], whole: str) -> None:
    if name not in known:
        otherwise = f"Declare it, or read {', '.join(map(shorten, known))}." if known else "Declare it."
        raise _Undeclared(f"{whole} declares no {shorten(name)}", suggest(name, known, otherwise))
