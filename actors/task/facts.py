"""A task's Facts, each of which tells all there is of the task, and the lists that are made of them."""

import hashlib
from collections.abc import Sequence

import msgspec

from ctrlflow.actors.task.state import Round, Standing
from ctrlflow.definitions.facts import read_envelope, timestamp
from ctrlflow.definitions.plan import Task
from ctrlflow.definitions.task_operations import FOR_HOLDERS, HELD, OPEN
from ctrlflow.ports.store import Entry

BY_RUN = "task"  # under `place_of(run)`
INBOX = "inbox"  # under its holder, while it can be decided
ALL_HELD = "held"  # likewise, but under this one name


def task_data(run: str, flow: str, task: Task, standing: Standing, round: Round) -> dict[str, object]:
    return {
        "run": run,
        "flow": flow,
        "path": round.path,
        "taskId": task.id,
        "name": task.name,
        "description": task.description,
        "group": None if round.child.id == task.id else round.child.id,
        "round": round.number,
        "status": standing.status,
        "ownerAccount": standing.owner,
        "delegate": standing.delegate,
        "holder": standing.holder,
        "exclude": standing.terms.exclude,
        "operations": task.operations or FOR_HOLDERS,
        "form": task.form and {name: str(field) for name, field in task.form.items()},
        "openedAt": timestamp(round.opened_at),
        "activatedAt": _time(standing.activated_at),
        "dueAt": _time(standing.due_at),
        "overdue": standing.overdue,
        "deadline": _time(round.deadline if standing.status in OPEN else None),
    }


class _Listed(msgspec.Struct, rename="camel"):
    run: str
    task_id: str
    status: str
    holder: str | None
    opened_at: str
    activated_at: str | None


_read_listed = msgspec.json.Decoder(_Listed).decode


def project(event: bytes) -> Sequence[Entry]:
    task = _read_listed(read_envelope(event).data)
    key, held = key_of(task.run, task.task_id), task.status in HELD
    rank = f"{task.activated_at or task.opened_at}{key}"
    return (
        Entry(BY_RUN, key, place_of(task.run), f"{task.opened_at}{key}"),
        Entry(INBOX, key, task.holder or "" if held else "", rank),
        Entry(ALL_HELD, key, ALL_HELD if held else "", rank),
    )


def place_of(run: str) -> str:
    """Short, whatever its id, since a database indexes only so much."""
    return hashlib.sha256(run.encode()).hexdigest()[:24]


def key_of(run: str, task: str) -> str:
    return f"{place_of(run)}{task[:24]}{place_of(task)[:12]}"


def _time(at: int | None) -> str | None:
    return None if at is None else timestamp(at)
