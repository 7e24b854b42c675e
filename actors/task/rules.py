"""Why an operation on a task is refused."""

from collections.abc import Set

from ctrlflow.actors.task.state import Round, Standing
from ctrlflow.definitions.contracts import misfit
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.messages import Operate
from ctrlflow.definitions.plan import Task
from ctrlflow.definitions.task_operations import OPEN, OPERATIONS
from ctrlflow.definitions.values import decode


def check_operation(
    operate: Operate, at: int, accounts: Set[str], task: Task, standing: Standing, round: Round
) -> None:
    """`accounts` are the operator's own and those of their groups."""
    _check_open(operate, at, standing, round)
    if "operator" not in (by := OPERATIONS[operate.operation].by) or (operate.operator and "holder" in by):
        _check_person(operate, accounts, task, standing)
    _check_status(operate, standing)
    if operate.to in standing.terms.exclude:
        raise CtrlflowError("illegal-operation", f"{operate.to} is barred from {task.id}. Name someone else.")
    if operate.to and operate.to == standing.holder and not standing.delegate:
        raise CtrlflowError("illegal-operation", f"{operate.to} holds {task.id} already. Name someone else.")
    _check_form(operate, task)


def _check_open(operate: Operate, at: int, standing: Standing, round: Round) -> None:
    if operate.round not in (None, round.number):
        cause = f"is in round {round.number}, not {operate.round}"
    elif decision := standing.decision:
        cause = f"is already {standing.status}, by {decision.operator or 'an operator'} at {decision.at}"
    elif standing.status not in OPEN:
        cause = "is Abandoned, since its group was decided or its run no longer waits for it"
    elif round.deadline is not None and at > round.deadline:
        cause = f"ran out of time at {timestamp(round.deadline)}"
    else:
        return
    raise CtrlflowError(
        "task-closed", f"The task {standing.id} {cause}. `ctrlflow task list` shows what is open."
    )


def _check_person(operate: Operate, accounts: Set[str], task: Task, standing: Standing) -> None:
    who, operation = operate.operator, operate.operation
    entitled = {standing.holder, *([standing.owner] if "owner" in OPERATIONS[operation].by else [])}
    if who in standing.terms.exclude:
        message = (
            f"{who} is barred from the task {task.id}. Someone else must decide, or be reassigned to it."
        )
        raise CtrlflowError("not-your-task", message)
    if standing.delegate and standing.owner in accounts and entitled.isdisjoint(accounts):
        message = f"The task {task.id} is delegated to {standing.delegate}. To {operation} it, reactivate it."
        raise CtrlflowError("illegal-operation", message)
    if entitled.isdisjoint(accounts):
        outside = ", which they are not in" if (standing.holder or "").startswith("group:") else ""
        raise CtrlflowError(
            "not-your-task",
            f"{who} may not {operation} the task {task.id}: it is held by {standing.holder or 'nobody'}"
            f"{outside}. Its holder can delegate it, or an operator reassign it.",
        )
    if task.operations and operation not in (*task.operations, "reactivate"):
        message = f"The task {task.id} does not allow {operation}. Use {', '.join(task.operations)}."
        raise CtrlflowError("illegal-operation", message)


def _check_status(operate: Operate, standing: Standing) -> None:
    if standing.status not in OPERATIONS[operate.operation].legal_in:
        legal = ", ".join(name for name, each in OPERATIONS.items() if standing.status in each.legal_in)
        remedy = "Wait for its turn in its group." if standing.status == "NotStarted" else f"Use {legal}."
        message = (
            f"The task {standing.id} is {standing.status}, so nobody can {operate.operation} it. {remedy}"
        )
        raise CtrlflowError("illegal-operation", message)


def _check_form(operate: Operate, task: Task) -> None:
    """Whoever says no need not fill the form in."""
    data, whole = decode(operate.data) or {}, operate.operation == "complete"
    if task.form is not None and (problem := misfit(task.form, data, whole)):
        raise CtrlflowError("invalid-form", f"The data does not fit the form of {task.id}: {problem}")
