"""How a group's status follows from its members', and whose turn it is."""

from collections.abc import Iterator, Mapping

from ctrlflow.actors.task.state import Standing
from ctrlflow.definitions.plan import Task, TaskGroup
from ctrlflow.definitions.task_operations import OPEN, Status

_DONE = ("Done", "Forwarded")


def status_of(member: Task | TaskGroup, tasks: Mapping[str, Standing]) -> Status:
    if isinstance(member, Task):
        return tasks[member.id].status
    statuses = [status_of(inner, tasks) for inner in member.members]
    done, still_open = [status in _DONE for status in statuses], [status in OPEN for status in statuses]
    if member.mode == "ANY":
        return "Done" if any(done) else "Active" if any(still_open) else "Refused"
    return "Done" if all(done) else "Active" if sum(done) + sum(still_open) == len(statuses) else "Refused"


def turns(member: Task | TaskGroup, tasks: Mapping[str, Standing]) -> Iterator[Task]:
    """The open tasks whose turn has come."""
    if status_of(member, tasks) not in OPEN:
        return
    if isinstance(member, Task):
        yield member
        return
    for inner in member.members:
        yield from turns(inner, tasks)
        if member.mode == "SEQUENTIAL" and status_of(inner, tasks) in OPEN:
            return


def left_open(member: Task | TaskGroup, tasks: Mapping[str, Standing]) -> Iterator[Task]:
    """The open tasks of groups that are decided."""
    if status_of(member, tasks) not in OPEN:
        yield from (task for task in member.tasks() if tasks[task.id].status in OPEN)
    elif isinstance(member, TaskGroup):
        for inner in member.members:
            yield from left_open(inner, tasks)
