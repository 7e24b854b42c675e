"""Busy actors that nobody is running: left by another worker, or set aside here for want of room."""

from ctrlflow.ports.store import Address, Lease, Store

_PAGE = 500


class Backlog:
    def __init__(self, store: Store, lease: Lease) -> None:
        self._store = store
        self._lease = lease
        self._after: str | None = None  # how far the pass under way has come
        self._wanted = False
        self.crowded = False  # some wait for room, so newcomers must queue behind them

    @property
    def pending(self) -> bool:
        return self._wanted or self._after is not None

    def look_again(self) -> None:
        self._wanted = True

    def set_aside(self) -> None:
        self._wanted = self.crowded = True

    def start_over(self) -> None:
        """The last page was read and not acted on."""
        self._after, self._wanted = None, True

    async def next_page(self, room: int) -> list[Address]:
        most = min(room, _PAGE)
        if most <= 0 or not self.pending:
            return []
        if self._after is None:
            self._after, self._wanted = "", False
        rows = await self._store.stranded(self._lease, self._after, most)
        if len(rows) == most:
            self._after = rows[-1].uid
        else:
            self._after, self.crowded = None, False
        return [(row.kind, row.id) for row in rows]
