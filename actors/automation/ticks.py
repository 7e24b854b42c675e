"""Which of a schedule's ticks fire, when several may be due."""

from typing import NamedTuple

from ctrlflow.definitions.schedules import Schedule

# A tick that is heard of later than this was missed. It is longer than a takeover from a frozen worker.
_IN_TIME_MS = 60_000


class Due(NamedTuple):
    passed_over: tuple[int, int] | None  # the first of those that do not fire, and a time after the last
    tick: int | None
    following: int | None


def next_due(schedule: Schedule, first: int, reached: int, resumed_at: int) -> Due:
    """`first` is the oldest tick that is due."""
    tick = first if schedule.catch_up == "all" else schedule.latest(first, reached)
    following = schedule.after(tick)
    if schedule.catch_up == "skip" and (tick > first or tick <= resumed_at or tick < reached - _IN_TIME_MS):
        return Due((first, reached), None, following)
    return Due((first, tick - 1) if tick > first else None, tick, following)
