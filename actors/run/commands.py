"""What a run asks to have done once its decision is committed, and what it is told in return."""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from ctrlflow.actors.run.logic import Callee
from ctrlflow.actors.run.stragglers import Outlived
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.messages import Publish, Undos
from ctrlflow.definitions.projects import DEFAULT
from ctrlflow.definitions.values import Value
from ctrlflow.ports.clock import Millis, SystemClock


class Identity(msgspec.Struct, frozen=True, gc=False):
    """The stored run that a call belongs to, however many instant flows lie between."""

    id: str
    uid: str
    started_at: int
    generation: int = 0
    key_root: str = ""  # a child run's
    scope: str | None = None  # unless it is the run's own
    project: str = DEFAULT
    brief: Value | None = None  # if it works for an Issue
    instant_at: str = ""  # the path of the innermost call to an instant flow that lies between
    instant_way: str = ""  # that path, with the calls' keys in place of their items and rounds

    def in_generation(self, root: str) -> str:
        return f"{root}/{self.generation}" if self.generation else root


class Ambit(msgspec.Struct, frozen=True, gc=False):
    """What the Ensures and Strategies around a call mean for it."""

    ensures: tuple[str, ...] = ()  # their paths, the nearest first
    grace_ms: int | None = None
    fault: Value | None = None
    times_undone: tuple[int, ...] = ()  # of each of the Ensures


OPEN_AMBIT = Ambit()


class Invoke(msgspec.Struct, gc=False):
    run: Identity
    revision: str  # the caller's
    callee: Callee
    input: Value
    state: Mapping[str, Value]
    call_depth: int
    interruptions: int
    ambit: Ambit = OPEN_AMBIT
    now: Callable[[], Millis] = SystemClock().now  # whoever carries it out puts the engine's clock here
    lent: Undos | None = None  # an instant flow adds to this, since a cancelled one has no outcome
    outlived: Outlived | None = None  # and to this, for the handlers around its call


class Answer(msgspec.Struct, gc=False):
    value: Value
    writes: Mapping[str, Value | None] | None = None  # to the run's state; None unsets a field
    emitted: Sequence[tuple[str, Publish]] = ()  # Facts, by type


Outcome = Answer | FaultRecord
