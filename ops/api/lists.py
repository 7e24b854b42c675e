"""Reads a page of a projection."""

from collections.abc import Callable, Iterable
from typing import Any

from ctrlflow.definitions.values import decode
from ctrlflow.ops.api.requests import Page
from ctrlflow.ports.store import Store

Json = dict[str, Any]


async def page_of(
    store: Store,
    projection: str,
    places: Iterable[str],
    page: Page,
    backwards: bool = False,
    wanted: Callable[[Json], bool] = lambda fact: True,
) -> tuple[list[Json], str | None]:
    """The Facts that are listed under any of the places, by rank, and the next page's cursor."""
    found: list[tuple[str, Json]] = []
    places, past, most = list(places), page.cursor, page.limit + 1
    while len(found) < most:
        rows = [
            row for place in places for row in await store.listed(projection, place, past, most, backwards)
        ]
        # What moves from place to place meanwhile may have been read twice.
        first = sorted(dict(rows).items(), reverse=backwards)[:most]
        found += [(rank, fact) for rank, event in first if wanted(fact := decode(event))]
        if len(first) < most:
            break
        past = first[-1][0]
    return [fact for _, fact in found[: page.limit]], found[page.limit - 1][0] if len(found) >= most else None
