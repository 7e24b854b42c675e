"""What Projects and Issues are told. Their JSON is stored, so a field here is part of the format."""

import msgspec
from msgspec import Raw

from ctrlflow.definitions.capabilities import Notice
from ctrlflow.definitions.content import Caller, Content
from ctrlflow.definitions.plan import Profile
from ctrlflow.definitions.projects import Role
from ctrlflow.definitions.workforce.definitions import Agent, Definition, End, Requirement, Slot, Workflow
from ctrlflow.definitions.workforce.gates import Gate
from ctrlflow.definitions.workforce.resources import Bound, Resource


class Command(Content, frozen=True, kw_only=True):
    """From a caller who has passed the gate of Authorization, or from a binding of the Project."""

    by: str | None = None  # with none, it is an operator or that binding
    id: str | None = None  # each is applied once


# To a Project


class Found(Command, frozen=True):
    pass


class SetRole(Command, frozen=True):
    account: str
    role: Role | None


class PackRef(msgspec.Struct, frozen=True):
    name: str
    version: str
    sha256: str
    automations: tuple[str, ...] = ()
    definitions: tuple[str, ...] = ()


class Adopt(Command, frozen=True):
    definitions: list[Definition]
    pack: PackRef | None = None
    flows: dict[str, str] = {}  # the newest revisions of some, among them any that an action has come to name


class Drop(Command, frozen=True):
    definition: str


class SetResource(Command, frozen=True):
    name: str
    resource: Resource | None


class SetCapacity(Command, frozen=True):
    agent: str
    capacity: int | None  # with none, the Agent's own


class OpenIssue(Command, frozen=True):
    workflow: str
    goal: str
    input: Raw = Raw(b"{}")
    assignees: dict[str, str] = {}
    resources: dict[str, str] = {}
    depends_on: tuple[str, ...] = ()
    owner: str | None = None
    requester: str | None = None  # for whom an Automation creates it


class Depend(Command, frozen=True):
    """The Project, which alone sees the whole graph, passes it on to the Issue."""

    issue: str
    on: str
    remove: bool = False


class Apply(Content, frozen=True):
    """From an Issue that wants to make an attempt. It is told when it may, and meanwhile why not."""

    issue: str
    ticket: int
    workflow: str
    slot_id: str
    slot: Slot
    assignee: str | None
    requires: dict[str, Requirement]
    resources: dict[str, str]


class Vacate(Content, frozen=True):
    """From an Issue: that application is withdrawn, or its run has ended."""

    issue: str
    ticket: int


class Summon(Content, frozen=True):
    """From an Issue: notify those who have this role."""

    role: Role
    notice: Notice  # but for its recipient
    exclude: tuple[str, ...] = ()


# To an Issue


class Begin(Content, frozen=True):
    workflow: Workflow
    order: OpenIssue
    automation: str | None = None  # whose firing ordered it
    firing: str | None = None


class Held(Content, frozen=True):
    ticket: int
    gate: Gate


class Cleared(Content, frozen=True):
    ticket: int
    assignee: str
    agent: Agent | None
    resources: dict[str, Bound]


class Rebound(Content, frozen=True):
    """A Resource of a running attempt has changed."""

    ticket: int
    resources: dict[str, Bound | Gate]


class Watch(Content, frozen=True):
    """From an Issue that depends on this one."""

    issue: str


class Ended(Content, frozen=True):
    """From an Issue to those that depend on it. If it has depended on any, also to its Project."""

    issue: str
    status: End


class Assign(Command, frozen=True):
    slot: str
    assignee: str


class Bind(Command, frozen=True):
    requirement: str
    resource: str


class Submit(Command, frozen=True):
    """A result for a person's turn. It is refused unless all that it says of that turn is so."""

    result: Raw
    attempt: int | None = None
    state: str | None = None
    revision: str | None = None
    accounts: tuple[str, ...] | None = None  # of the person who gives it: their own, and their groups'


class CancelIssue(Command, frozen=True):
    comment: str | None = None


class Decide(Command, frozen=True):
    approval: str
    approve: bool
    comment: str | None = None


class Attend(Command, frozen=True):
    attention: str
    resolve: bool  # or else only acknowledge
    comment: str | None = None


class Petition(Content, frozen=True):
    """From a run that wants to call a Resource's action."""

    caller: Caller
    attempt: int
    step: str  # the same in each try of a Retry, and each round of an Until
    requirement: str
    action: str
    arguments: Raw


class Spend(Content, frozen=True):
    """From a run that has taken its Permit. One whose wait has closed sends a Release instead."""

    caller: Caller


# To a run


class Permit(Content, frozen=True):
    caller: Caller
    flow: str
    profile: Profile
    brief: Raw
    purpose: str  # tells its scope from that of the same step's other actions
    revision: str | None = None  # the one that was approved


WorkforceBody = (
    Found
    | SetRole
    | Adopt
    | Drop
    | Summon
    | SetResource
    | SetCapacity
    | OpenIssue
    | Depend
    | Apply
    | Vacate
    | Begin
    | Held
    | Cleared
    | Rebound
    | Watch
    | Ended
    | Assign
    | Bind
    | Submit
    | CancelIssue
    | Decide
    | Attend
    | Petition
    | Spend
    | Permit
)
