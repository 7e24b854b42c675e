"""Cancelling where there may be handlers to run: all is halted at once, then undone from the inside out.

Halted strands keep their frames. When all have come to rest, whoever cancelled goes on, and only that cuts
them away. Only the canceller's `Cancelling` and each Ensure's phase are stored: the rest is worked out again.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ctrlflow.actors.run.state import Calling, Cancelling, Delegating, Forking, Strand
from ctrlflow.actors.run.strands import Strands
from ctrlflow.definitions.faults import FaultRecord


class Canceller(NamedTuple):
    strand: Strand
    depth: int  # how many of its frames are spared
    cancelling: Cancelling


class Chore(NamedTuple):
    """Close the strand's wait, turn to its Ensure at `depth`, or go on with the canceller at `depth`."""

    what: Literal["close", "undo", "go-on"]
    strand: Strand
    depth: int = 0


class Cancellations:
    __slots__ = ("_behind_calls", "_strands", "stirred")

    def __init__(self, strands: Strands) -> None:
        self._strands = strands
        self.stirred: OrderedDict[int, Strand] = OrderedDict()  # at least those that have a chore
        self._behind_calls: dict[int, Strand] = {}  # their instant flows are running handlers

    def begin(self, strand: Strand, depth: int, cancelling: Cancelling) -> None:
        """Cancel all above the strand's first `depth` frames. With none, it is the root."""
        holder = strand.frames[depth - 1] if depth else self._strands.header.rare
        holder.cancelling = cancelling
        self._strands.touch(strand)
        self._halt(strand, depth, cancelling)

    def restore(self, live: Iterable[Strand]) -> None:
        header = self._strands.header
        for strand in () if header.ending else live:
            for depth, frame in enumerate(strand.frames, 1):
                if frame.cancelling:
                    self._halt(strand, depth, frame.cancelling)
        if header.rare.cancelling:
            self._halt(header.root, 0, header.rare.cancelling)

    def canceller(self, strand: Strand) -> Canceller | None:
        """The outermost one that reaches the top of the strand."""
        found, header = None, self._strands.header
        for holder, depth, frame in self._strands.outwards(strand):
            if frame.handling:
                return found
            if frame.cancelling:
                found = Canceller(holder, depth, frame.cancelling)
        return Canceller(header.root, 0, header.rare.cancelling) if header.rare.cancelling else found

    def conclude(self, strand: Strand, depth: int) -> Cancelling:
        holder = strand.frames[depth - 1] if depth else self._strands.header.rare
        cancelling, holder.cancelling = holder.cancelling, None
        assert cancelling
        del self.stirred[strand.number]
        return cancelling

    def abandon(self) -> None:
        self._strands.header.rare.cancelling = None
        self.stirred.clear()
        self._behind_calls.clear()

    def stir(self, strand: Strand) -> None:
        self.stirred[strand.number] = strand

    def on_call_ended(self, call: int) -> None:
        if strand := self._behind_calls.pop(call, None):
            self.stir(strand)

    def next_chore(self) -> Chore | None:
        """Strands that have none cost no fuel, or a run that is read again and again would get nowhere."""
        while self.stirred:
            strand = next(iter(self.stirred.values()))
            if chore := self._chore(strand):
                return chore
            del self.stirred[strand.number]
        return None

    def _chore(self, strand: Strand) -> Chore | None:
        canceller, strands = self.canceller(strand), self._strands
        if not canceller or self._must_wait(strand):
            return None
        if strand.wait and not isinstance(strand.wait, Forking):
            return Chore("close", strand)
        spared = canceller.depth if strand is canceller.strand else 0
        for depth in range(len(strand.frames), spared, -1):
            if strand.frames[depth - 1].phase == "body":
                return Chore("undo", strand, depth)
        if strand is canceller.strand:
            return Chore("go-on", strand, spared)
        fork = strands.forks[strand.fork]
        assert fork.halted is not None
        fork.halted.discard(strand.number)
        if not fork.halted:
            self.stir(fork.strand)
        return None

    def _must_wait(self, strand: Strand) -> bool:
        wait = strand.wait
        if isinstance(wait, Forking):
            return bool(self._strands.forks[strand.frames[-1].number].halted)
        if isinstance(wait, Calling) and self._strands.stragglers.is_undoing(strand.frames[-1].number):
            self._behind_calls[strand.frames[-1].number] = strand
            return True
        return isinstance(wait, Delegating) and wait.recalled

    def _halt(self, top: Strand, depth: int, cancelling: Cancelling) -> None:
        reached = deque([(top, depth)])
        while reached:
            strand, spared = reached.popleft()
            self.stir(strand)
            for frame in strand.frames[spared:]:
                if frame.handling:
                    break
                self._strands.deadlines.remove(frame)
                if frame.cancelling:  # whose place this takes
                    cancelling.attach(frame.cancelling.handler_faults, frame.cancelling.displaced)
                    if frame.cancelling.then == "raise":
                        cancelling.displace(FaultRecord.of(frame.cancelling.value))
            else:
                if fork := self._strands.halt(strand):
                    unfinished = [inner for inner in fork.strands if inner.result is None]
                    fork.halted = {inner.number for inner in unfinished}
                    reached.extend((inner, 0) for inner in unfinished)
