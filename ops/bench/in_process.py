"""What needs no server: an instant flow called from Python, and checking a definition."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path

from ctrlflow.ops.bench import steps
from ctrlflow.ops.bench.figures import Figure
from ctrlflow.ops.bench.flows import STEPS, runs_of, write_flow
from ctrlflow.ops.bench.sampling import expect, median_ms, timed
from ctrlflow.ops.bench.trial import Trial
from ctrlflow.ops.engine import Engine


async def instant_calls(trial: Trial) -> AsyncIterator[Figure]:
    """The whole call's time, less that of calling its functions directly, shared among its statements."""

    async def directly(count: int) -> None:
        number = 0
        for _ in range(count):
            number = await steps.add_one(None, number, None)

    async def microseconds(call: Callable[[], Awaitable[object]]) -> float:
        return 1000 * await median_ms(lambda: timed(call()), trial.seconds / 8)

    for count in (STEPS, 10 * STEPS):
        folder = trial.fresh_folder()
        flow = write_flow(folder / "flows", "Instant", runs_of("add_one", count), "InstantCtrlFlow")
        async with Engine(flow, data=folder) as engine:
            call = partial(engine.call, "bench.Instant", 0)
            expect(await call(), count)
            overheads = [
                (await microseconds(call) - await microseconds(partial(directly, count))) / count
                for _ in range(trial.rounds)
            ]
        yield Figure(f"An instant flow of {count} statements: overhead for each", "µs", overheads)


async def checks(trial: Trial) -> AsyncIterator[Figure]:
    async def check(path: Path) -> None:
        command = (sys.executable, "-m", "ctrlflow", "check", str(path))
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
        expect(await process.wait(), 0)

    for count in (STEPS, trial.scaled(10_000), trial.scaled(50_000)):
        flow = write_flow(trial.fresh_folder(), "Checked", runs_of("add_one", count))
        times = [await timed(check(flow)) for _ in range(trial.rounds)]
        yield Figure(f"`ctrlflow check` on {count:,} statements, the whole process", "s", times)
