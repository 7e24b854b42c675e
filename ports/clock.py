"""The time that deadlines are measured in."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

Millis = int  # since the Unix epoch
Cancel = Callable[[], object]


class Clock(Protocol):
    def now(self) -> Millis: ...

    def call_at(self, when: Millis, callback: Callable[[], object]) -> Cancel:
        """Call back once, at `when` or earlier: the caller looks at `now` and asks again if need be."""


class SystemClock:
    # The event loop's timers know nothing of a wall clock that is set or a machine that is suspended.
    _LONGEST_SLEEP_S = 1.0

    def now(self) -> Millis:
        return time.time_ns() // 1_000_000

    def call_at(self, when: Millis, callback: Callable[[], object]) -> Cancel:
        delay = min((when - self.now()) / 1000, self._LONGEST_SLEEP_S)
        return asyncio.get_running_loop().call_later(delay, callback).cancel
