"""A firing's Facts, each of which tells all there is of it, and the lists that are made of them."""

from collections.abc import Sequence

import msgspec

from ctrlflow.definitions.facts import read_envelope
from ctrlflow.ports.store import Entry

FIRINGS = "firing"  # under `place_of`, by the order of their Facts
STATUSES = ("fired", "failed", "skipped", "missed")


class _Listed(msgspec.Struct):
    firing: str


def project(event: bytes) -> Sequence[Entry]:
    fact = read_envelope(event)
    if (status := fact.type.rpartition(".")[2]) not in STATUSES:
        return ()
    firing = msgspec.json.decode(fact.data, type=_Listed).firing
    return (Entry(FIRINGS, firing, place_of(fact.subject, status), f"{fact.seq:016}"),)


def place_of(binding: str, status: str) -> str:
    return f"{status} {binding}"
