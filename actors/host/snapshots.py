"""An actor's header and parts as bytes, with large values kept apart under their hashes."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec

from ctrlflow.definitions.values import INLINE_BYTES, Value
from ctrlflow.ports.store import Store, StoredActor

HEADER = ""  # the key of the part that holds the header


class Snapshot(NamedTuple):
    seq: int  # of the actor's last Fact
    cause: str | None  # the id of the last message that it took
    header: Any
    parts: Sequence[Any]
    large: Sequence[Value]  # those in it that are kept apart, and so empty until they are fetched


class SnapshotWriter:
    def __init__(self) -> None:
        self.large: list[Value] = []  # those that `encode` has met; whoever stores them empties this
        self.encode = msgspec.msgpack.Encoder(enc_hook=self._refer).encode

    def _refer(self, value: Value) -> bytes | str:
        if len(value.json) <= INLINE_BYTES:
            return value.json
        self.large.append(value)
        return value.digest


_split_header = msgspec.msgpack.Decoder(tuple[int, str | None, msgspec.Raw]).decode
# Filled and emptied with no await between, so that decoders can be made once for all.
_unfetched: dict[str, Value] = {}


def _value(_: type, stored: bytes | str) -> Value:
    if isinstance(stored, bytes):
        return Value(stored)
    return _unfetched.setdefault(stored, Value(b"", stored))


@cache
def _decoder(stored_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(stored_type, dec_hook=_value)


def decode_snapshot(stored: StoredActor, header_type: Any, part_type: Any) -> Snapshot:
    try:
        seq, cause, raw_header = _split_header(stored.parts[HEADER])
        header = _decoder(header_type).decode(raw_header)
        parts = [_decoder(part_type).decode(data) for key, data in stored.parts.items() if key != HEADER]
        return Snapshot(seq, cause, header, parts, list(_unfetched.values()))
    finally:
        _unfetched.clear()


async def fetch_values(values: Sequence[Value], store: Store) -> None:
    if empty := [value for value in values if not value.json]:
        found = await store.values({value.digest for value in empty})
        for value in empty:
            value.json = found[value.digest]


async def read_snapshot(stored: StoredActor, header_type: Any, part_type: Any, store: Store) -> Snapshot:
    snapshot = decode_snapshot(stored, header_type, part_type)
    await fetch_values(snapshot.large, store)
    return snapshot
