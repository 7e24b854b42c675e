"""An Automation: on an occurrence, when a condition holds, then one effect.

It is stored as it is deployed, so a field here is part of the stored format.
"""

import hashlib
from typing import Any, Literal

import msgspec

from ctrlflow.definitions.conditions import All, Condition
from ctrlflow.definitions.plan import Node
from ctrlflow.definitions.schedules import Schedule

Then = Literal["StartFlow", "Signal", "Cancel", "EmitFact", "Notify", "CreateIssue", "SubmitResult"]


class Automation(Node, frozen=True):
    name: str  # the FQN, which is its binding's id
    version: str
    then: Then
    effect: dict[str, Any]  # the attributes of `then`, with their `fact://` references
    fact: str | None = None  # the types that it listens to, with NATS's wildcards
    schedule: Schedule | None = None  # in place of those
    dedupe_key: Any = None  # with references
    when: Condition = All()

    @property
    def times(self) -> str | None:
        return self.schedule.times if self.schedule else None

    def content_hash(self) -> str:
        """The revision's name."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:32]
