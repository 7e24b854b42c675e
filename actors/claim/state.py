"""What is stored of a claim."""

from hashlib import sha256

import msgspec

from ctrlflow.definitions.messages import Claim, Origin
from ctrlflow.definitions.projects import DEFAULT


class Header(msgspec.Struct, omit_defaults=True):
    holder: Claim | None = None
    numbered: int = 0  # how many signals it has taken in
    project: str = DEFAULT  # the holder's


class Kept(msgspec.Struct, frozen=True, tag=True, array_like=True):
    key: str
    at: int  # when the broker took it
    number: int
    signal: bytes  # as JSON. Not a Value, since a large one of those would outlast the claim
    origin: Origin


class Forwarded(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """What is left of a signal that has an id, so that its doubles are known."""

    key: str
    at: int  # when it was forwarded
    number: int
    run: str


Part = Kept | Forwarded


def part_key(signal_id: str) -> str:
    return f"id/{sha256(signal_id.encode()).hexdigest()[:32]}"
