"""ctrlflow as it comes: one worker process, real NATS, and a plain NATS client that starts and watches."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from ctrlflow.ops.bench.rig import Rig, open_rig


class Ours:
    def __init__(self, rig: Rig, flow: str) -> None:
        self._rig = rig
        self._flow = flow

    async def chain(self) -> object:
        return await self._rig.run(self._flow, 0)

    async def park(self) -> Callable[[], Awaitable[object]]:
        id = await self._rig.start("Waiter")
        return lambda: self._rig.signal(id)


@asynccontextmanager
async def enter(folder: Path, variant: str) -> AsyncIterator[Ours]:
    async with open_rig(folder, postgres=variant == "postgres") as rig:
        await rig.add_worker()
        yield Ours(rig, "PlainChain" if variant == "plain" else "Chain")
