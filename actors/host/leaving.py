"""Partitions on their way to another worker. One moves when it has no step under way."""

import asyncio
from collections import defaultdict

from ctrlflow.actors.host.residents import Residents
from ctrlflow.ports.clock import Clock

_LEAST_PATIENCE_S = 0.1
_REMEMBERED_S = 60.0  # how long a quick step shows that this worker has runs that are not used to waiting
_DEADLINE_MARGIN = 4  # in pauses


class Leaving:
    def __init__(self, residents: Residents, clock: Clock, sweep_s: float, grace_s: float) -> None:
        self._residents = residents
        self._clock = clock
        self._sweep_s = sweep_s
        self._grace_s = grace_s
        self._time = asyncio.get_running_loop().time
        self.wanted: set[int] = set()
        self.going: set[int] = set()  # they are being given up
        self.insisting = False  # however long their steps take
        self._steps: dict[int, dict[asyncio.Task[None], float]] = {}  # by partition: when each was first seen
        self._watching_since: float | None = None
        self._quickest_s, self._quickest_until = 0.0, 0.0
        self._hurried: set[int] = set()  # a pause there could cost a run its deadline
        self._paused: set[int] = set()

    def holds_back(self, partition: int) -> bool:
        """Whether no command may start there. One that is only `wanted` pauses while its steps are likely to
        end soon, so that a long step keeps its partition here, but keeps no run waiting."""
        if partition in self.wanted and self._is_worth_a_pause(partition):
            self._paused.add(partition)
            return True
        return partition in self.going

    def idle(self) -> set[int]:
        """Those that could go, as of the last survey."""
        return self.wanted - self._steps.keys()

    def survey(self) -> bool:
        """Between turns: note what is under way. Returns whether a partition's pause has ended."""
        if self.wanted:
            self._note_steps()
        elif self._paused or self._watching_since is not None:
            self._steps, self._watching_since = {}, None
        else:
            return False
        over = {p for p in self._paused if p not in self.wanted or not self._is_worth_a_pause(p)}
        self._paused -= over
        return bool(over)

    @property
    def _patience_s(self) -> float:
        """Where all steps are slow, as on a worker that has too many, a brief pause would move nothing."""
        return max(_LEAST_PATIENCE_S, min(2 * self._quickest_s, self._grace_s))

    def _is_worth_a_pause(self, partition: int) -> bool:
        began = [since for task, since in self._steps.get(partition, {}).items() if not task.done()]
        if began and partition in self._hurried:
            return False
        return not began or self.insisting or self._time() < min(began) + self._patience_s

    def _note_steps(self) -> None:
        now = self._time()
        if self._watching_since is None:
            self._watching_since = now
        known = {task: since for steps in self._steps.values() for task, since in steps.items()}
        pause_s = (self._grace_s if self.insisting else self._patience_s) + self._sweep_s
        soon = self._clock.now() + 1000 * _DEADLINE_MARGIN * pause_s
        self._steps, self._hurried = defaultdict(dict), set()
        for resident in self._residents.active:
            for task in resident.tasks.values():
                self._steps[resident.partition][task] = known.pop(task, now)
            if resident.summary and resident.summary.wake_at is not None and resident.summary.wake_at < soon:
                self._hurried.add(resident.partition)
        if took := [now - since for since in known.values() if since > self._watching_since]:
            quickest_s = min(took)
            if now > self._quickest_until or quickest_s <= max(self._quickest_s, _LEAST_PATIENCE_S / 2):
                self._quickest_s, self._quickest_until = quickest_s, now + _REMEMBERED_S
