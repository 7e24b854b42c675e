"""Makes the projections again from the Facts. Workers may be running, and it may be cut off at any point."""

from typing import NamedTuple

import structlog

from ctrlflow.actors.host.actor import Projector
from ctrlflow.actors.kinds import passive_kinds
from ctrlflow.definitions.facts import read_envelope
from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.store import Entry
from ctrlflow.ports.stores.sql_store import SqlStore

log = structlog.get_logger()

_PAGE = 500


class Rebuilt(NamedTuple):
    facts: int  # that were read
    dropped: int  # entries that their Facts did not bear out


async def rebuild(store: SqlStore, limits: Limits) -> Rebuilt:
    projectors = {kind.name: kind.project for kind in passive_kinds(store, limits) if kind.project}
    dropped = await _drop_wrong_entries(store, projectors)
    facts, before = 0, None
    # Newest first, so that no list ever shows what an earlier Fact said.
    while page := await store.unlisted_facts(before, _PAGE):
        facts, before = facts + len(page), page[-1][:2]
        if entries := [
            entry for uid, seq, event in reversed(page) for entry in _entries(uid, seq, event, projectors)
        ]:
            await store.put_entries(entries)
    return Rebuilt(facts, dropped)


async def _drop_wrong_entries(store: SqlStore, projectors: dict[str, Projector]) -> int:
    dropped, after = 0, None
    while page := await store.all_entries(after, _PAGE):
        after = page[-1][0]
        wrong = [e for e, event in page if not event or e not in _entries(e.uid, e.seq, event, projectors)]
        if wrong:
            await store.drop_entries(wrong)
        dropped += len(wrong)
    return dropped


def _entries(uid: str, seq: int, event: bytes, projectors: dict[str, Projector]) -> list[Entry]:
    try:
        fact = read_envelope(event)
        project = projectors.get("fact" if fact.seq is None else fact.type.split(".")[1])
        return [entry._replace(uid=uid, seq=seq) for entry in project(event)] if project else []
    except (ValueError, IndexError) as error:
        log.error("A stored Fact is damaged, and is passed over", id=f"{uid}-{seq}", cause=str(error))
        return []
