"""Idempotency keys: the same for work that is repeated, and new for work that may have been undone."""

import hashlib
import re

from ctrlflow.actors.run.commands import Ambit, Identity

ATTEMPT = re.compile(r"@(\d+)")


def idempotency_key(run: Identity, ambit: Ambit, path: str) -> str:
    """Only attempts outside the nearest Ensure count. A caller's are in the uid: each has a new child."""
    counted = ambit.ensures[0] if ambit.ensures else ""
    root = run.in_generation(run.uid if counted else run.key_root or run.uid)
    place = counted + ATTEMPT.sub("", path[len(counted) :])
    return hashlib.sha256(f"{root}\n{place}".encode()).hexdigest()[:32]
