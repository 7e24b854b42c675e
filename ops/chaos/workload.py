"""What the flows, the senders and the judge agree on about one order, and one review."""

import zlib
from pathlib import Path
from typing import NamedTuple

FLOWS = Path(__file__).with_name("flows")
FLOW = "chaos.Order"
SIGNALS = 3
FIRST_STEP = "open"
LAST_STEP = "close"
# Code that can return no nonce, and the steps that can begin only once its outcome is committed.
FOLLOWERS = {"toss": ("heads", "tails"), "declined": ("charge",)}

# A Fact opens a review, which emits another, for which a filing is started.
REQUESTED, OPENING_RULE, REVIEW_FLOW = "review.requested", "chaos.OpenReview", "chaos.Review"
CONCLUDED, FILING_RULE, FILING_FLOW = "review.concluded", "chaos.FileReview", "chaos.Filing"
REVIEWERS = "group:reviewers"
LOST_RACE = "task-closed"
_REVIEW_EVERY = 5


class Opinion(NamedTuple):
    operation: str
    outcome: str


PEOPLE = {"user:ana": Opinion("complete", "approved"), "user:bo": Opinion("refuse", "refused")}


def names(numbers: range) -> list[str]:
    """Of one round's runs. A review's stands for its occurrence, and is not its run's id."""
    return [
        f"{'order' if place % _REVIEW_EVERY else 'review'}-{number}"
        for place, number in enumerate(numbers, 1)
    ]


def is_review(run: str) -> bool:
    return run.startswith("review-")


def is_declined_once(run: str) -> bool:
    return zlib.crc32(run.encode()) % 3 == 0


def payload(run: str, signal: int) -> str:
    return f"{run}/{signal}"
