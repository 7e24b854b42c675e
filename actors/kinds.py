"""Every kind of actor that a worker hosts."""

from ctrlflow.actors.automation.kind import BindingKind
from ctrlflow.actors.claim.kind import ClaimKind
from ctrlflow.actors.delivery.kind import DeliveryKind
from ctrlflow.actors.effects.outfit import Outfit
from ctrlflow.actors.effects.tellers import TellerKind
from ctrlflow.actors.fact.kind import FactKind
from ctrlflow.actors.group.kind import GroupKind
from ctrlflow.actors.host.actor import Kind
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.actors.issue.kind import IssueKind
from ctrlflow.actors.limit.kind import LimitKind
from ctrlflow.actors.notice.kind import NoticeKind
from ctrlflow.actors.project.kind import ProjectKind
from ctrlflow.actors.run.kind import RunKind
from ctrlflow.actors.task.kind import SpaceKind
from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.channel import Channels
from ctrlflow.ports.store import Store


def all_kinds(runs: RunKind, outfit: Outfit, around: Surroundings) -> list[Kind]:
    return [
        runs,
        NoticeKind(outfit, around.clock),
        *passive_kinds(around.store, around.limits, outfit.channels),
    ]


def passive_kinds(store: Store, limits: Limits, channels: Channels | None = None) -> list[Kind]:
    """Those that run none of users' code, and need no journal."""
    return [
        ClaimKind(limits),
        LimitKind(limits),
        SpaceKind(store, limits),
        GroupKind(limits),
        FactKind(limits),
        BindingKind(store, limits),
        ProjectKind(limits),
        IssueKind(limits),
        DeliveryKind(channels, limits),
        *(TellerKind(name, limits) for name in ("entity", "notification", "collection")),
    ]
