"""A run's deadlines, soonest first. They are stored in their frames; this is only an index."""

import heapq

from ctrlflow.actors.run.state import Frame, Strand


class Deadlines:
    __slots__ = ("_heap", "_live", "soonest")

    def __init__(self) -> None:
        self._heap: list[tuple[int, int]] = []  # deadline and frame number; cleared ones leave lazily
        self._live: dict[int, tuple[Strand, Frame]] = {}
        self.soonest: int | None = None

    def add(self, strand: Strand, frame: Frame) -> None:
        if frame.deadline is not None:
            self._live[frame.number] = (strand, frame)
            heapq.heappush(self._heap, (frame.deadline, frame.number))
            self.soonest = self._heap[0][0]

    def remove(self, frame: Frame) -> None:
        if not self._live.pop(frame.number, None):
            return
        if len(self._heap) > 2 * len(self._live) + 16:
            self._heap = sorted(entry for entry in self._heap if entry[1] in self._live)
        while self._heap and self._heap[0][1] not in self._live:
            heapq.heappop(self._heap)
        self.soonest = self._heap[0][0] if self._heap else None

    def first(self) -> tuple[Strand, Frame]:
        """The holder of `soonest`."""
        return self._live[self._heap[0][1]]
