"""What the flows, the senders and the judge agree on about one order."""

import zlib
from pathlib import Path

FLOWS = Path(__file__).with_name("flows")
FLOW = "chaos.Order"
SIGNALS = 3
FIRST_STEP = "open"
LAST_STEP = "close"
# Code that can return no nonce, and the steps that can begin only once its outcome is committed.
FOLLOWERS = {"toss": ("heads", "tails"), "declined": ("charge",)}


def is_declined_once(run: str) -> bool:
    return zlib.crc32(run.encode()) % 3 == 0


def payload(run: str, signal: int) -> str:
    return f"{run}/{signal}"
