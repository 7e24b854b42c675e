"""What is stored of a task space: the latest round of each of its children."""

import msgspec

from ctrlflow.actors.task.asides import Terms
from ctrlflow.definitions.messages import Origin
from ctrlflow.definitions.plan import Task, TaskGroup
from ctrlflow.definitions.task_operations import Status
from ctrlflow.definitions.values import Value


class Header(msgspec.Struct, omit_defaults=True):
    flow: str = ""
    family: str = ""
    numbered: int = 0  # how many rounds and decisions there have been
    closed_at: int | None = None  # when the last round ended


class Round(msgspec.Struct, tag=True, omit_defaults=True):
    """One entry of a TaskStep."""

    child: Task | TaskGroup
    number: int  # among its tasks' rounds, from 1
    opened: int  # among all the space's
    opened_at: int
    path: str
    origin: Origin
    payload: Value
    deadline: int | None = None
    wait: int | None = None  # the run's, while it is open

    @property
    def key(self) -> str:
        return f"round/{self.child.id}"


class Decision(msgspec.Struct, frozen=True, rename="camel"):
    task_id: str
    operation: str
    operator: str | None
    comment: str | None
    data: Value
    at: str

    def shown(self) -> dict[str, object]:
        fields = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return {**dict(fields), "data": self.data.raw}


class Standing(msgspec.Struct, tag=True, omit_defaults=True):
    """Where one task stands in its latest round."""

    id: str
    terms: Terms
    owner: str | None
    status: Status = "NotStarted"
    delegate: str | None = None
    activated_at: int | None = None
    remind_at: int | None = None
    overdue: bool = False
    decision: Decision | None = None
    decided: int = 0  # its place among the decisions

    @property
    def key(self) -> str:
        return f"task/{self.id}"

    @property
    def holder(self) -> str | None:
        return self.delegate or self.owner

    @property
    def due_at(self) -> int | None:
        due_ms = self.terms.due_ms
        return None if self.activated_at is None or due_ms is None else self.activated_at + due_ms


Part = Round | Standing
