"""How often each Ensure inside a Retry has been undone, so that only work that was undone gets new keys.

A site is an Ensure or a call, whichever attempt it is in. A called flow is lent the counts of its own sites,
and gives them back when it ends.
"""

import re
from collections.abc import Iterable
from typing import Any

from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.run.state import Site
from ctrlflow.definitions.messages import Undos

ATTEMPT = re.compile(r"@(\d+)")
_CALLERS = "@"  # in place of a Retry's path, when the outermost is in a calling flow
# Later ones share their counts, or a child that restarts for ever under a Retry would grow for ever.
_GENERATIONS_TOLD_APART = 20


class Undone:
    __slots__ = ("_by_retry", "_generation", "_turn")

    def __init__(self, turn: Turn, borrowed: Undos | None, generation: int = 0) -> None:
        """Nothing is `borrowed` unless a caller's Retry may call this flow again."""
        self._turn = turn
        self._by_retry: dict[str, Undos] = {} if borrowed is None else {_CALLERS: borrowed}
        self._generation = generation

    @property
    def borrowed(self) -> Undos | None:
        return self._by_retry.get(_CALLERS)

    def borrow(self, undos: Undos) -> None:
        self._by_retry[_CALLERS] = {}
        for site, counts in undos.items():
            self._set(_CALLERS, site, counts)

    def restore(self, sites: Iterable[Site]) -> None:
        for site in sites:
            self._by_retry.setdefault(site.retry, {})[site.name] = site.undos

    def count(self, ensure: str) -> int:
        return self._get(ensure) or 0

    def note(self, ensure: str) -> None:
        """Its handler has ended."""
        if place := self._place(ensure):
            self._set(*place, self.count(ensure) + 1)

    def lend(self, call: str) -> Undos | None:
        return dict(self._get(call) or {}) if self._place(call) else None

    def take_back(self, call: str, undos: Undos | None) -> None:
        if undos and (place := self._place(call)):
            self._set(*place, dict(undos))

    def forget(self, retry: str) -> None:
        """The statement at this path is over. If it is an outermost Retry, its sites never come again."""
        for site in self._by_retry.pop(retry, ()):
            self._turn.parts[Site.key_of(site)] = None

    def start_generation(self, generation: int) -> None:
        self._generation = generation
        for retry in sorted(self._by_retry.keys() - {_CALLERS}):
            self.forget(retry)

    def forget_all(self) -> None:
        for retry in list(self._by_retry):
            self.forget(retry)

    def _place(self, path: str) -> tuple[str, str] | None:
        """The outermost Retry around it, and its name as a site."""
        retry, inside, _ = (_CALLERS, "@", "") if _CALLERS in self._by_retry else path.partition("@")
        generation = min(self._generation, _GENERATIONS_TOLD_APART)
        return (retry, f"{generation}/{ATTEMPT.sub('', path)}") if inside else None

    def _get(self, path: str) -> Any:
        place = self._place(path)
        return place and self._by_retry.get(place[0], {}).get(place[1])

    def _set(self, retry: str, site: str, undos: int | Undos) -> None:
        self._by_retry.setdefault(retry, {})[site] = undos
        self._turn.parts[Site.key_of(site)] = Site(retry, site, undos)
