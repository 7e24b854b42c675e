"""What a run and its task space tell each other. Each is heard in the commit that decides it."""

from typing import NamedTuple

import msgspec

from ctrlflow.definitions.plan import Task, TaskGroup
from ctrlflow.definitions.values import Value

# What a TaskStep's output needs for each task, beside the payload and a decision's comment and data.
BYTES_PER_TASK = 2048


class Terms(msgspec.Struct, frozen=True, omit_defaults=True):
    """Those of a task's attributes that may come from its step's input."""

    owner: str | None = None
    exclude: tuple[str, ...] = ()
    due_ms: int | None = None
    remind_every_ms: int | None = None


class Activate(NamedTuple):
    """A TaskStep has begun: open a round."""

    wait: int
    flow: str
    family: str
    path: str
    child: Task | TaskGroup
    terms: dict[str, Terms]
    payload: Value
    deadline: int | None  # the soonest around the step


class Withdraw(NamedTuple):
    """The wait has closed. It may come twice."""

    wait: int


class Decided(NamedTuple):
    wait: int
    output: dict[str, object]
