"""Which bindings listen to which types of Fact."""

import asyncio
import re

from msgspec import Raw

from ctrlflow.definitions.messages import Message, Occurred, Publish
from ctrlflow.definitions.subject_tree import SubjectTree
from ctrlflow.ports.store import BINDINGS, Store

# How long a worker goes by what it has read. A deploy that changes who listens waits as long.
TRUSTED_S = 0.25
_MOST_REMEMBERED = 10_000
# A larger Fact is not copied for each binding, which reads it from the store.
_COPIED_BYTES = 2048
_LARGE_VALUE = re.compile(rb'Ref":\{"sha256":"[0-9a-f]{64}","bytes":(\d{1,12})\}')


def occurred(event: bytes, uid: str, seq: int) -> Occurred:
    weight = sum(map(int, _LARGE_VALUE.findall(event)))
    if len(event) <= _COPIED_BYTES:
        return Occurred(Raw(event), weight=weight)
    return Occurred(stored=(uid, seq), weight=weight + len(event))


class Listeners:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._time = asyncio.get_running_loop().time
        self._trusted_until = float("-inf")
        self._version: str | None = None
        self._tree = SubjectTree[str]()
        self._by_type: dict[str, list[str]] = {}

    @property
    def stale(self) -> bool:
        return self._time() >= self._trusted_until

    async def refresh(self) -> None:
        began = self._time()
        if (version := await self._store.setting(BINDINGS)) != self._version:
            tree = SubjectTree[str]()
            for name, pattern in (await self._store.patterns()).items():
                if pattern:
                    tree.add(pattern, name)
            self._version, self._tree, self._by_type = version, tree, {}
        self._trusted_until = began + TRUSTED_S

    def weight(self, message: Message) -> int:
        """The bytes beyond its own that deciding on it may read or write."""
        if type(message.body) is Publish:
            return _COPIED_BYTES * len(self.of(message.to))
        return message.body.weight if type(message.body) is Occurred else 0

    def of(self, type: str) -> list[str]:
        names = self._by_type.get(type)
        if names is None:
            if len(self._by_type) >= _MOST_REMEMBERED:
                self._by_type.clear()
            names = self._by_type[type] = self._tree.match(type)
        return names
