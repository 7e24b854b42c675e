"""Reads the manual's tables, and the events to hold against them."""

import re

import msgspec

from ctrlflow.definitions.messages import PARTITIONS
from ctrlflow.ports.store import INGRESS
from tests.support.pages import ROOT


def table(page, heading):
    """The cells of the table whose first column has that heading."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    rows = text.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in rows]


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def first_column(page, heading):
    return {name for row in table(page, heading) for name in names(row[0])}


def event_fields(wholes):
    """What each type's data is said to hold. `wholes` has the fields that a phrase stands for."""
    return {
        type: set(names(data)).union(*(wholes[whole] for whole in wholes if whole in data))
        for types, _, data in table("subjects.md", "Type, after `ctrlflow.`")
        for type in names(types)
    }


async def stored_events(engine):
    for _, _, event in await engine._station.around.store.facts([INGRESS, *range(PARTITIONS)], 0, 1000):
        yield msgspec.json.decode(event)
