"""The time that deadlines are measured in."""

import asyncio
import time
from typing import Protocol

Millis = int  # since the Unix epoch


class Clock(Protocol):
    def now(self) -> Millis: ...

    async def wait(self, event: asyncio.Event, until: Millis | None) -> None:
        """Return when the event is set or the time has come, or sooner: the caller looks, and asks again."""


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> bool:
    """Whether the event was set within that many seconds of the event loop's own time."""
    if not event.is_set():
        try:
            async with asyncio.timeout(seconds):
                await event.wait()
        except TimeoutError:
            return False
    return True


class SystemClock:
    # The event loop's timers know nothing of a wall clock that is set or a machine that is suspended.
    _LONGEST_SLEEP_S = 1.0

    def now(self) -> Millis:
        return time.time_ns() // 1_000_000

    async def wait(self, event: asyncio.Event, until: Millis | None) -> None:
        seconds = None if until is None else min((until - self.now()) / 1000, self._LONGEST_SLEEP_S)
        await wait_for_event(event, seconds)
