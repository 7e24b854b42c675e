"""Workflows, Agents and ResourceTypes. They are stored as they are, so a field here is part of the format."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import msgspec

from ctrlflow.definitions.accounts import read_account
from ctrlflow.definitions.conditions import All, Condition
from ctrlflow.definitions.contracts import Contract
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.plan import Node, Profile

AGENT = "agent:"
SELF = "self"  # the requirement by which an action's flow finds its own Resource
MOST_MEMBERS = 100  # of each sort in one definition: states, slots, requirements, actions, events

End = Literal["done", "failed", "cancelled"]


class Named(Node, frozen=True, tag_field="kind", tag=True):
    name: str  # the FQN
    version: str

    @property
    def kind(self) -> str:
        return type(self).__name__

    def content_hash(self) -> str:
        """The revision's name."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:32]


class Requirement(Node, frozen=True):
    type: str
    capability: str | None = None


class Slot(Node, frozen=True):
    accepts: tuple[str, ...]  # of "agent" and "user"
    assignee: str | None = None

    def takes(self, assignee: str) -> bool:
        return ("agent" if assignee.startswith(AGENT) else "user") in self.accepts


class Transition(Node, frozen=True):
    id: str
    to: str
    when: Condition = All()
    minds_approval: bool = False  # its guard reads issue://approval


class State(Node, frozen=True):
    slot: str = ""
    output: Contract | None = None
    max_attempts: int = 1
    transitions: tuple[Transition, ...] = ()
    end: End | None = None
    description: str | None = None


class Workflow(Named, frozen=True):
    first: str
    states: dict[str, State]
    slots: dict[str, Slot] = {}
    requires: dict[str, Requirement] = {}
    input: Contract | None = None

    def check_assignee(self, slot: str, assignee: str) -> None:
        if slot not in self.slots:
            message = f"{self.name} has no slot {shorten(slot)!r}. Use {', '.join(self.slots)}."
            raise CtrlflowError("slot-not-found", message)
        if not self.slots[slot].takes(assignee):
            wanted = "agent:NAME" if "agent" in self.slots[slot].accepts else "user:NAME or group:NAME"
            raise CtrlflowError(
                "invalid-assignee", f"The slot {slot} does not accept {assignee}. Give {wanted}."
            )

    def check_requirement(self, requirement: str) -> None:
        if requirement not in self.requires:
            remedy = f"Use {', '.join(self.requires)}." if self.requires else "It requires no Resource."
            message = f"{self.name} has no requirement {shorten(requirement)!r}. {remedy}"
            raise CtrlflowError("requirement-not-found", message)


class Agent(Named, frozen=True):
    flow: str
    profile: Profile
    fills: tuple[str, ...]  # the ids of slots, each alone or as WORKFLOW/SLOT
    capacity: int | None = None  # attempts at once in each Project, unless that sets its own

    def can_fill(self, workflow: str, slot: str) -> bool:
        return slot in self.fills or f"{workflow}/{slot}" in self.fills


class Action(Node, frozen=True):
    flow: str
    profile: Profile
    input: Contract | None = None
    approval: bool = False
    revision: str | None = None  # of its flow, once it is bound. An Approval is for that one


class ResourceType(Named, frozen=True):
    properties: Contract = {}
    actions: dict[str, Action] = {}
    events: dict[str, Contract] = {}  # by the Fact's type
    requires: dict[str, Requirement] = {}
    capabilities: tuple[str, ...] = ()  # its actions' ids among them
    credential: bool = False


Definition = Workflow | Agent | ResourceType


def flows_of_actions(definitions: Iterable[Definition]) -> list[str]:
    types = (each for each in definitions if isinstance(each, ResourceType))
    return sorted({action.flow for type in types for action in type.actions.values()})


def read_assignee(given: object) -> str:
    """An Agent, a person or a group."""
    if isinstance(given, str) and given.strip().startswith(AGENT):
        return AGENT + read_account(f"user:{given.strip().removeprefix(AGENT)}").partition(":")[2]
    return read_account(given)
