"""Every kind of actor that a worker hosts."""

from ctrlflow.actors.automation.kind import BindingKind
from ctrlflow.actors.claim.kind import ClaimKind
from ctrlflow.actors.fact.kind import FactKind
from ctrlflow.actors.group.kind import GroupKind
from ctrlflow.actors.host.actor import Kind
from ctrlflow.actors.limit.kind import LimitKind
from ctrlflow.actors.run.kind import RunKind
from ctrlflow.actors.task.kind import SpaceKind
from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.store import Store


def all_kinds(runs: RunKind, store: Store, limits: Limits) -> list[Kind]:
    return [runs, *passive_kinds(store, limits)]


def passive_kinds(store: Store, limits: Limits) -> list[Kind]:
    return [
        ClaimKind(limits),
        LimitKind(limits),
        SpaceKind(store, limits),
        GroupKind(limits),
        FactKind(limits),
        BindingKind(store, limits),
    ]
