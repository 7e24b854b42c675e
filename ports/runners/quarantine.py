"""Finds the step that ends or stalls its process, among those that were with it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

_MOST_ALONE = 8
_MOST_SHARED = 16


class Cell(Protocol):
    """One process."""

    open: bool
    given: int  # calls, in all its life
    life: asyncio.Task[None]


C = TypeVar("C", bound=Cell)
T = TypeVar("T")


class Quarantine(Generic[C]):
    """Suspects run alone. Too many for that share a process, and split in two whenever theirs dies."""

    def __init__(self, new_cell: Callable[[], C]) -> None:
        self._make = new_cell
        self._places = asyncio.Semaphore(_MOST_ALONE)
        self._cells: list[C] = []
        self._vacant: list[C] = []
        self._shared: dict[str, C] = {}  # by the halves that its suspects were put in

    async def call(self, attempt: Callable[[C], Awaitable[T | str]]) -> T | str:
        """A text is what befell a process. It is returned only if the call was all that the process had."""
        halves = ""
        while self._places.locked() and (cell := self._shared_cell(halves)):
            halves += str(cell.given % 2)
            outcome = await attempt(cell)
            if not isinstance(outcome, str) or cell.given == 1:
                return outcome
        async with self._places:
            self._vacant = [cell for cell in self._vacant if cell.open]
            # A used process may die of what an earlier step left in it, so only a new one can convict.
            outcome = await self._alone(self._vacant.pop(), attempt) if self._vacant else ""
            return await self._alone(self._new_cell(), attempt) if isinstance(outcome, str) else outcome

    async def close(self) -> None:
        for cell in self._cells:
            cell.life.cancel()
        await asyncio.gather(*(cell.life for cell in self._cells), return_exceptions=True)

    async def _alone(self, cell: C, attempt: Callable[[C], Awaitable[T | str]]) -> T | str:
        outcome = await attempt(cell)
        self._vacant.append(cell)
        return outcome

    def _shared_cell(self, halves: str) -> C | None:
        if halves not in self._shared or not self._shared[halves].open:
            self._shared = {key: cell for key, cell in self._shared.items() if cell.open}
            if len(self._shared) < _MOST_SHARED:
                self._shared[halves] = self._new_cell()
        return self._shared.get(halves)

    def _new_cell(self) -> C:
        self._cells = [*(cell for cell in self._cells if not cell.life.done()), self._make()]
        return self._cells[-1]
