"""What a run asks to have done once its decision is committed, and what it is told in return."""

from collections.abc import Mapping

import msgspec

from ctrlflow.actors.run.logic import Callee
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.values import Value


class Identity(msgspec.Struct, frozen=True, gc=False):
    """The stored run that a call belongs to, however many instant flows lie between."""

    id: str
    uid: str
    started_at: int


class Invoke(msgspec.Struct, gc=False):
    run: Identity
    revision: str  # the caller's
    callee: Callee
    input: Value
    state: Mapping[str, Value]
    call_depth: int
    interruptions: int


class Answer(msgspec.Struct, gc=False):
    value: Value
    writes: Mapping[str, Value | None] | None = None  # to the run's state; None unsets a field


Outcome = Answer | FaultRecord
