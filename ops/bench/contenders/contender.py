"""What is asked of every engine."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from ctrlflow.ops.bench.sampling import expect, median_ms, steps_per_second, timed

ALONE = "alone"
SIGNAL = "signal"
_WARM_UP_S = 0.5


class Contender(Protocol):
    async def chain(self) -> object:
        """Run a flow of ten steps that each add one, and return its result."""

    async def park(self) -> Callable[[], Awaitable[object]]:
        """Start a flow that waits. Returns a function that signals it with 1, and returns its result."""


async def measure(contender: Contender, in_flight: Sequence[int], seconds: float) -> dict[str, float]:
    """Milliseconds under ALONE and SIGNAL, and steps a second under each number in flight."""
    pauses = random.Random(0)

    async def signal() -> float:
        wake = await contender.park()
        # Long enough for it to be at rest, and uneven, so as not to fall in step with anyone's polling.
        await asyncio.sleep(pauses.uniform(0.03, 0.06))

        async def woken() -> None:
            expect(await wake(), 1)

        return await timed(woken())

    await steps_per_second(contender.chain, 4, _WARM_UP_S)
    figures = {
        ALONE: await median_ms(lambda: timed(contender.chain()), seconds / 2),
        SIGNAL: await median_ms(signal, seconds / 2),
    }
    for count in in_flight:
        figures[str(count)] = await steps_per_second(contender.chain, count, seconds)
    return figures
