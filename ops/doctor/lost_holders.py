"""Finds the claims and slots that a run still holds though it has ended."""

from collections.abc import Sequence

from ctrlflow.actors.claim import state as claim
from ctrlflow.actors.host.snapshots import decode_snapshot
from ctrlflow.actors.limit import state as limit
from ctrlflow.definitions.messages import Caller
from ctrlflow.ports.store import Address
from ctrlflow.ports.stores.sql_store import SqlStore


async def lost_holders(store: SqlStore, addresses: Sequence[Address]) -> list[tuple[str, str]]:
    """Each such run, with what it holds. A run posts its releases before it ends, so if none is in the mail
    after that, and the holding is still there afterwards, nothing will free it."""
    held = await _holdings(store, addresses)
    runs = await store.glance({("run", caller.run) for _, caller in held}, 1)
    live = {stored.row.uid for stored in runs if stored.row.ended_at is None}
    suspects = {address for address, caller in held if caller.uid not in live}
    if not suspects:
        return []
    still_held = await _holdings(store, sorted(suspects - await store.with_mail(suspects)))
    return [
        (caller.run, what)
        for (address, caller), what in still_held.items()
        if (address, caller) in held and caller.uid not in live
    ]


async def _holdings(store: SqlStore, addresses: Sequence[Address]) -> dict[tuple[Address, Caller], str]:
    held = {}
    for stored in await store.load(addresses):
        address = (stored.row.kind, stored.row.id)
        try:
            if stored.row.kind == "limit":
                for part in decode_snapshot(stored, limit.Header, limit.Part).parts:
                    if isinstance(part, limit.Ticket) and part.granted:
                        held[address, part.caller] = f"a slot of the limit {stored.row.id!r}"
            elif holder := decode_snapshot(stored, claim.Header, claim.Part).header.holder:
                held[address, holder.caller] = f"the claim on {holder.signal_kind} {holder.signal_key}"
        except (ValueError, KeyError):
            continue  # its messages become dead letters, which are reported
    return held
