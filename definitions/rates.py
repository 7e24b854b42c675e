"""A shared limit's bounds, and its rate as people write it."""

import re

from ctrlflow.definitions.errors import CtrlflowError

MOST_PER_PERIOD = 100_000
MOST_SLOTS = 100_000
_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000}
_LONGEST_MS = 366 * _UNIT_MS["d"]
_RATE = re.compile(
    r"(\d{1,9}|\d{1,3}(?:[,_]\d{3}){1,2})\s*(?:/|per)\s*(\d{0,9})\s*"
    r"(?:(?P<s>s|secs?|seconds?)|(?P<min>m|mins?|minutes?)|(?P<h>h|hrs?|hours?)|(?P<d>d|days?))"
)


def read_rate(text: str) -> tuple[int, int]:
    """How many steps, in how many milliseconds."""
    if not (found := _RATE.fullmatch(text.strip().lower())):
        raise CtrlflowError(
            "invalid-request",
            f"{text[:100]!r} is no rate. Give a whole number of steps for a period in s, min, h or d, "
            "such as 10/s, 100/min or 1/5s.",
        )
    count, period_ms = int(re.sub("[,_]", "", found[1])), int(found[2] or 1) * _UNIT_MS[str(found.lastgroup)]
    if not (1 <= count <= MOST_PER_PERIOD and 0 < period_ms <= _LONGEST_MS):
        raise CtrlflowError(
            "invalid-request",
            f"The rate {text[:100]!r} is out of range. "
            f"Give from 1 to {MOST_PER_PERIOD:,} steps, for a period from a second to 366 days.",
        )
    return count, period_ms


def rate_text(count: int, period_ms: int) -> str:
    unit, ms = next((unit, ms) for unit, ms in _UNIT_MS.items() if period_ms % ms == 0)
    return f"{count}/{period_ms // ms if period_ms > ms else ''}{unit}"
