"""What is stored of an Issue: a header, its pinned Workflow, and the Issues that wait for its end."""

from typing import Literal

import msgspec

from ctrlflow.definitions.messages import Caller
from ctrlflow.definitions.values import Value
from ctrlflow.definitions.workforce.definitions import End
from ctrlflow.definitions.workforce.gates import Gate
from ctrlflow.definitions.workforce.resources import Bound

ADMINS = "role:admin"  # owns what nobody in particular does
APPROVERS = "role:approver"
STATUSES = ("open", "done", "failed", "cancelled")

ApprovalStatus = Literal["pending", "approved", "rejected", "used", "void", "withdrawn"]
AttentionStatus = Literal["open", "acknowledged", "resolved", "withdrawn"]


class Stored(msgspec.Struct, omit_defaults=True):
    pass


class Approval(Stored):
    """It is kept while it is pending, or approved and not yet used."""

    id: str
    step: str
    fingerprint: str
    requirement: str
    resource: Bound
    action: str
    arguments: Value
    requested_at: int
    status: ApprovalStatus = "pending"
    decided_by: str | None = None
    comment: str | None = None
    repeats: str | None = None  # the Approval on which the very same action has been started in this entry


class Request(Stored):
    """A step that waits to call an action."""

    caller: Caller
    step: str
    requirement: str
    action: str
    arguments: Value
    approval: str | None = None
    permitted: bool = False  # and the run has not said yet whether it took that


class Verdict(Stored):
    """What became of the latest Approval that a step has asked for."""

    approval: str
    status: ApprovalStatus


class Attempt(Stored):
    """A WorkUnit: one try at one entry into a state, by a person or by an Agent's run."""

    number: int
    ticket: int
    state: str
    assignee: str
    started_at: int
    run: str | None = None
    resources: dict[str, Bound | Gate] = {}
    requests: list[Request] = []
    approvals: dict[str, Approval] = {}
    verdicts: dict[str, Verdict] = {}  # by step, but for those that were used
    has_used_approval: bool = False


class Attention(Stored):
    """It is kept until it is resolved."""

    id: str
    code: str
    about: str | None
    message: str
    next_step: str
    raised_at: int
    acknowledged_by: str | None = None
    status: AttentionStatus = "open"


class Header(Stored):
    revision: str = ""  # of its Workflow. It has none until it has begun
    goal: str = ""
    creator: str | None = None
    requesters: tuple[str, ...] = ()  # its creator, and whoever has bound a Resource to it
    owner: str = ADMINS
    created_at: int = 0
    ended_at: int | None = None
    status: End | Literal["open"] = "open"
    state: str = ""
    input: Value | None = None
    results: dict[str, Value] = {}  # the latest of each state
    assignees: dict[str, str] = {}
    resources: dict[str, str] = {}
    dependencies: dict[str, End | Literal["open"]] = {}
    entries: dict[str, int] = {}  # into each state
    unattended: int = 0  # entries since a person last moved it
    spent: dict[str, str] = {}  # the Approvals that were used in this entry, by what they did
    came_with: str | None = None  # the beginning of the result that led here
    failures: int = 0  # of this entry's attempts
    refusal: str | None = None  # why the last of them failed
    ticket: int | None = None  # of its application to the Project, until that is cleared
    held: Gate | None = None  # why it has not been
    attempt: Attempt | None = None
    stopping: list[Attempt] = []  # superseded, with runs that have yet to end
    attentions: dict[str, Attention] = {}
    counts: dict[str, int] = {}  # of its tickets, attempts, Approvals and Attentions

    def next_number(self, of: str) -> int:
        self.counts[of] = self.counts.get(of, 0) + 1
        return self.counts[of]


class Pinned(Stored, tag="pinned"):
    workflow: Value  # so that the Issues of a large one share it


class Watcher(Stored, tag="watcher"):
    issue: str


Part = Pinned | Watcher
