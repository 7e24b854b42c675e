"""More than one worker: how soon runs move from one that goes, and what a second one gains."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from nats.aio.msg import Msg

from ctrlflow.definitions.messages import partition_of
from ctrlflow.ops.bench import steps
from ctrlflow.ops.bench.figures import Figure, ratio
from ctrlflow.ops.bench.flows import STEPS
from ctrlflow.ops.bench.rig import POLL_S, Rig, open_rig
from ctrlflow.ops.bench.sampling import steps_per_second, timed
from ctrlflow.ops.bench.trial import Trial
from ctrlflow.ops.lab.workers import WorkerProcess

_LOOPING_RUNS = 100
_BURN_ROUNDS = 50_000  # about 2 ms of Python
_IN_FLIGHT = 100


async def takeovers(trial: Trial) -> AsyncIterator[Figure]:
    for store in ("SQLite", "PostgreSQL"):
        for end, what in ((WorkerProcess.kill, "killed"), (WorkerProcess.drain, "drained")):
            pauses = []
            for _ in range(trial.rounds):
                async with open_rig(trial.fresh_folder(), postgres=store == "PostgreSQL") as rig:
                    pauses.append(await _takeover(rig, end))
            yield Figure(f"{store}: until all of a {what} worker's runs have moved again", "s", pauses)


async def _takeover(rig: Rig, end: Callable[[WorkerProcess], Awaitable[object]]) -> float:
    """From the signal to a step's end, heard after that process has gone, in the last of its runs."""
    victim = await rig.add_worker()  # the first, and so also the reader of the ingress
    await rig.add_worker()
    partitions = (await rig.shares())[victim.pid]
    ids = [await rig.start("SlowLoop", 100_000) for _ in range(_LOOPING_RUNS)]
    unheard: set[str] = set()

    async def hear(message: Msg) -> None:
        unheard.discard(message.subject.split(".")[3])

    async def all_move() -> None:
        # Twice, since the first event of a run may be an old one, published again by its new owner.
        for _ in range(2):
            unheard.update(id for id in ids if partition_of(id) in partitions)
            while unheard:
                await asyncio.sleep(POLL_S)

    await rig.connection.subscribe("ctrlflow.events.run.*.step.completed", cb=hear)
    await all_move()
    began = time.perf_counter()
    await end(victim)
    await all_move()
    return time.perf_counter() - began


async def second_worker(trial: Trial) -> AsyncIterator[Figure]:
    ours, bare = [], []
    for _ in range(trial.rounds):
        rates = []
        async with open_rig(trial.fresh_folder()) as rig:

            async def compute(rig: Rig = rig) -> int:
                await rig.run("Compute", _BURN_ROUNDS)
                return STEPS

            for processes in (1, 2):
                await rig.add_worker()
                through_ctrlflow = await steps_per_second(compute, _IN_FLIGHT, 2 * trial.seconds)
                rates.append(
                    (through_ctrlflow, await _bare_rate(processes, round(through_ctrlflow * trial.seconds)))
                )
        ours.append(rates[1][0] / rates[0][0])
        bare.append(rates[1][1] / rates[0][1])
    speed_ups = [
        Figure(f"Steps that compute for about 2 ms: speed-up from a second {what}", "x", samples)
        for what, samples in (("worker", ours), ("bare process", bare))
    ]
    for figure in (*speed_ups, ratio("The worker's speed-up over the bare process's", *speed_ups)):
        yield figure


async def _bare_rate(processes: int, calls: int) -> float:
    loop = asyncio.get_running_loop()
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:

        async def burn(each: int) -> None:
            await asyncio.gather(
                *(loop.run_in_executor(pool, steps.burn, _BURN_ROUNDS, each) for _ in range(processes))
            )

        await burn(100)  # until all have started
        return calls / await timed(burn(calls // processes))
