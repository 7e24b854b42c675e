"""Judges a candidate result: by the turn that it is for, its Approvals, the contract and the guards."""

from collections.abc import Sequence

from ctrlflow.actors.issue.case import Case
from ctrlflow.actors.issue.state import Attempt
from ctrlflow.definitions.conditions import why_not
from ctrlflow.definitions.contracts import check_fit
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import Value, decode
from ctrlflow.definitions.workforce.definitions import Transition
from ctrlflow.definitions.workforce.messages import Submit
from ctrlflow.definitions.workforce.orders import check_small

NO_TURN = 0  # the attempt of a result that was given between two

_MOST_REASONS = 5


def turn_for(case: Case, submit: Submit) -> Attempt:
    header, attempt = case.header, case.header.attempt
    if submit.revision not in (None, header.revision):
        cause = (
            f"is for the revision {submit.revision} of {case.workflow.name}, and {case.id} keeps "
            f"{header.revision}"
        )
    elif submit.state not in (None, header.state):
        cause = f"is for the state {submit.state}, and {case.id} is in {header.state}"
    elif submit.attempt == NO_TURN and attempt:
        cause = "was given while it was nobody's turn"
    elif submit.attempt not in (None, NO_TURN, attempt and attempt.number):
        cause = f"is for attempt {submit.attempt}, which is not the one under way"
    elif attempt and not attempt.run and (submit.accounts is None or attempt.assignee in submit.accounts):
        return attempt
    else:
        whose = attempt.assignee if attempt else "nobody"
        message = (
            f"It is the turn of {whose} at {case.id}. See `ctrlflow issue why {case.id}`, or have it "
            "reassigned."
        )
        raise CtrlflowError("not-your-turn", message)
    raise CtrlflowError(
        "result-late", f"The result {cause}. `ctrlflow issue show {case.id}` tells where it is."
    )


def approval_of(attempt: Attempt) -> str | None:
    """What `issue://approval` is."""
    verdicts = {each.status for each in attempt.verdicts.values()}
    if not verdicts:
        return "approved" if attempt.has_used_approval else None
    return "rejected" if "rejected" in verdicts else "missing"


def judge(case: Case, attempt: Attempt, result: Value) -> Transition:
    """Raises CtrlflowError with the reason why there is none."""
    approval = approval_of(attempt)
    if approval in (None, "approved"):
        return _choose(case, attempt, result, case.state.transitions)
    how = "was rejected" if approval == "rejected" else "was not given, or not used"
    message = f"An Approval that the attempt asked for {how}."
    if ways := [each for each in case.state.transitions if each.minds_approval]:
        try:
            return _choose(case, attempt, result, ways)
        except CtrlflowError as error:  # under its own code, another attempt would ask a person again
            message += f" {error.message}"
    raise CtrlflowError(f"approval-{approval}", message)


def _choose(case: Case, attempt: Attempt, result: Value, ways: Sequence[Transition]) -> Transition:
    header, state = case.header, case.state
    check_small(result.json, "The result", case.limits)
    check_fit(state.output, data := decode(result.json), "invalid-result", "The result", header.state)
    issue = {
        "id": case.id,
        "project": case.project,
        "goal": header.goal,
        "state": header.state,
        "entry": header.entries[header.state],
        "attempt": attempt.number,
        "approval": approval_of(attempt),
        "input": header.input and decode(header.input.json),
        "results": {name: decode(each.json) for name, each in header.results.items()},
        "assignees": header.assignees,
        "resources": header.resources,
    }
    reasons = []
    for transition in ways:
        if not (reason := why_not(transition.when, {"result": data, "issue": issue}, case.limits)):
            return transition
        reasons.append(f"#{transition.id}: {reason}")
    raise CtrlflowError(
        "no-transition",
        f"No Transition of {header.state} takes the result. {' '.join(reasons[:_MOST_REASONS])}",
    )
