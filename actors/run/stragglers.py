"""Steps that were told to stop and may still be running, for which a handler and a limit must wait.

None of this is stored: a step does not outlast the worker that has its run in memory.
"""

from ctrlflow.actors.host.actor import StillRunning, Stop, Turn
from ctrlflow.actors.run.state import Strand

# The paths of the Ensures around a call, and its grace. With none, it is an instant flow that has handlers.
Watch = tuple[tuple[str, ...], int | None]

CALLERS = "@"  # in a child run, in place of the paths of the Ensures around its call
_MOST_NAMED = 20
_MOST_ENSURES = 10_000  # one that finishes never asks


class Outlived(dict[str, list[str]]):
    """By an Ensure's path: the steps in it that were still running at the end of their grace."""

    __slots__ = ()

    def note(self, ensures: tuple[str, ...], step: str) -> None:
        for ensure in ensures:
            if len(steps := self.setdefault(ensure, [])) < _MOST_NAMED:
                steps.append(step)
            if len(self) > _MOST_ENSURES:
                del self[next(iter(self))]

    def take(self, ensure: str) -> list[str]:
        return self.pop(ensure, [])


class Stragglers:
    __slots__ = ("_counts", "_settling", "_turn", "outlived", "settled", "stopped", "watched")

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self.watched: dict[int, Watch] = {}  # calls under way
        self.stopped: dict[int, Watch] = {}
        self.outlived = Outlived()
        # These three are keyed by an Ensure's path.
        self._counts: dict[str, int] = {}
        self._settling: dict[str, Strand] = {}
        self.settled: dict[str, Strand] = {}  # their handlers can start

    def stop(self, call: int, path: str, forced: bool) -> bool:
        """Returns whether its end will be reported."""
        watch = self.watched.pop(call, None)
        if forced or not watch:
            self._turn.stops.append(Stop(call, forced))
            return False
        ensures, grace_ms = self.stopped[call] = watch
        for ensure in ensures:
            self._counts[ensure] = self._counts.get(ensure, 0) + 1
        self._turn.stops.append(Stop(call, awaited=True, grace_ms=grace_ms, path=path))
        return True

    def end(self, call: int, report: object) -> None:
        ensures, _ = self.stopped.pop(call)
        if isinstance(report, StillRunning):
            self.outlived.note(ensures, report.path)
        for path in ensures:
            self._counts[path] -= 1
            if not self._counts[path]:
                del self._counts[path]
                if strand := self._settling.pop(path, None):
                    self.settled[path] = strand

    def is_undoing(self, call: int) -> bool:
        return call in self.stopped and self.stopped[call][1] is None

    def wait(self, strand: Strand) -> None:
        path = strand.frames[-1].path
        (self._settling if path in self._counts else self.settled)[path] = strand

    def abandon(self) -> None:
        self._turn.stops += [Stop(call, forced=True) for call in self.stopped]
        for index in (self.stopped, self._counts, self._settling, self.settled):
            index.clear()
