"""Idempotency keys: the same for work that is repeated, and new for work that a handler has undone."""

import hashlib

from ctrlflow.actors.run.commands import Ambit, Identity
from ctrlflow.actors.run.undone import ATTEMPT


def idempotency_key(run: Identity, ambit: Ambit, path: str) -> str:
    root = run.in_generation(run.key_root or run.uid)
    lines = (root, ATTEMPT.sub("", path), *map(str, ambit.times_undone))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]
