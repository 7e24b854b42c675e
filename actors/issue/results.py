"""Judges a candidate result: by the turn that it is for, its Approvals, the contract and the guards."""

from ctrlflow.actors.issue.case import Case
from ctrlflow.actors.issue.state import Attempt
from ctrlflow.definitions.conditions import why_not
from ctrlflow.definitions.contracts import check_fit
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import Value, decode
from ctrlflow.definitions.workforce.definitions import Transition
from ctrlflow.definitions.workforce.messages import Submit
from ctrlflow.definitions.workforce.orders import check_small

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
    elif submit.attempt not in (None, attempt and attempt.number):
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
    verdicts = set(attempt.verdicts.values())
    if not verdicts:
        return None
    return "rejected" if "rejected" in verdicts else "approved" if verdicts == {"used"} else "missing"


def judge(case: Case, attempt: Attempt, result: Value) -> Transition:
    """Raises CtrlflowError with the reason why there is none."""
    header, state, approval = case.header, case.state, approval_of(attempt)
    check_small(result.json, "The result", case.limits)
    unapproved = approval not in (None, "approved")
    open_ways = [each for each in state.transitions if each.minds_approval or not unapproved]
    if not open_ways:
        raise _unapproved(approval)
    check_fit(state.output, data := decode(result.json), "invalid-result", "The result", header.state)
    issue = {
        "id": case.id,
        "project": case.project,
        "goal": header.goal,
        "state": header.state,
        "entry": header.entries[header.state],
        "attempt": attempt.number,
        "approval": approval,
        "input": header.input and decode(header.input.json),
        "results": {name: decode(each.json) for name, each in header.results.items()},
        "assignees": header.assignees,
        "resources": header.resources,
    }
    reasons = []
    for transition in open_ways:
        if not (reason := why_not(transition.when, {"result": data, "issue": issue}, case.limits)):
            return transition
        reasons.append(f"#{transition.id}: {reason}")
    if unapproved:
        raise _unapproved(approval)
    raise CtrlflowError(
        "no-transition",
        f"No Transition of {header.state} takes the result. {' '.join(reasons[:_MOST_REASONS])}",
    )


def _unapproved(approval: str | None) -> CtrlflowError:
    how = "was rejected" if approval == "rejected" else "was not given, or not used"
    return CtrlflowError(f"approval-{approval}", f"An Approval that the attempt asked for {how}.")
