"""Every kind of actor that a worker hosts."""

from ctrlflow.actors.claim.kind import ClaimKind
from ctrlflow.actors.host.actor import Kind
from ctrlflow.actors.limit.kind import LimitKind
from ctrlflow.actors.run.kind import RunKind
from ctrlflow.definitions.limits import Limits


def all_kinds(runs: RunKind, limits: Limits) -> list[Kind]:
    return [runs, ClaimKind(limits), LimitKind(limits)]
