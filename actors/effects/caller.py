"""Whoever an effect is done for."""

from collections.abc import Callable
from typing import NamedTuple

from ctrlflow.actors.effects.drafts import Desk
from ctrlflow.definitions.limits import Limits


class Caller(NamedTuple):
    run: str
    uid: str
    occurrence: str  # the same after a crash or a Retry
    desk: Desk
    now: Callable[[], int]
    limits: Limits
