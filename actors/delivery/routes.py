"""Whose notifications go to which channel. The store knows it too, so that a host with no file loses none."""

from ctrlflow.actors.effects.drafts import Draft, Reader
from ctrlflow.ports.channel import Channels
from ctrlflow.ports.store import Store, Transaction

Routes = dict[str, tuple[str, ...]]  # each channel's recipients

_KIND, _KEY = "routes", "all"


async def routes_for(channels: Channels | None, reader: Reader) -> Routes:
    return (await Draft(reader).get(_KIND, _KEY, Routes) or {}) | _routes_of(channels)


async def remember_routes(channels: Channels | None, store: Store) -> None:
    """Those of the last host that started with a file."""
    while channels and (await (draft := Draft(store)).get(_KIND, _KEY, Routes) or {}) != _routes_of(channels):
        draft.put(_KIND, _KEY, _routes_of(channels))
        await store.transact(None, Transaction(list(draft.writes.records.values())))


def _routes_of(channels: Channels | None) -> Routes:
    return {name: channel.recipients for name, channel in channels.by_name.items()} if channels else {}
