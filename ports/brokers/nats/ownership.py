"""Whose the streams are. The ingress stream's description says so, as NATS 2.9 has no metadata."""

import re
from typing import NamedTuple

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.broker import Owner

_MARK = re.compile(r"^ctrlflow store (\w+), first at (.*)$", re.MULTILINE)
_LONGEST_PLACE = 200


class Mark(NamedTuple):
    identity: str
    place: str


def mark_in(description: str) -> Mark | None:
    found = _MARK.search(description)
    return Mark(*found.groups()) if found else None


def marked(description: str, owner: Owner) -> str:
    """What an administrator wrote there stays."""
    return (
        f"{description}\nctrlflow store {owner.identity}, first at {owner.place[-_LONGEST_PLACE:]}".lstrip()
    )


def other_store(stream: str, mark: Mark, owner: Owner) -> CtrlflowError:
    discard = owner.how_to_discard or f"run `nats stream rm {stream}`"
    return CtrlflowError(
        "other-store",
        f"The NATS stream {stream} belongs to the store {mark.identity}, first used at {mark.place}, and "
        f"this is the store {owner.identity} at {owner.place}. Give that one with --data or --store, or "
        f"use another --prefix. To start afresh, stop its workers and {discard}, which discards the "
        "messages that wait there.",
    )
