"""Temporal's development server on a SQLite file, with the client and the worker in one process."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from ctrlflow.ops.bench.flows import STEPS
from ctrlflow.ports.tether import Tethered

_QUEUE = "bench"
_START_S = 60
_RATE_LIMITS = {
    "frontend": ("rps", "namespaceRPS", "namespaceCount", "persistenceMaxQPS"),
    "history": (
        "rps",
        "persistenceMaxQPS",
        *(f"{queue}ProcessorMaxPollRPS" for queue in ("transfer", "timer", "visibility")),
    ),
    "matching": ("rps", "persistenceMaxQPS"),
    "system": ("visibilityPersistenceMaxWriteQPS",),
}
_QUICKEST = (
    *(f"{service}.{limit}=1000000" for service, limits in _RATE_LIMITS.items() for limit in limits),
    *(f"matching.numTaskqueue{way}Partitions=1" for way in ("Read", "Write")),
    "system.enableActivityEagerExecution=true",
    "system.enableEagerWorkflowStart=true",
    "frontend.enableServerVersionCheck=false",
)


@activity.defn
async def increment(number: int) -> int:
    return number + 1


@workflow.defn
class CountSteps:
    @workflow.run
    async def run(self, local: bool) -> int:
        call = workflow.execute_local_activity if local else workflow.execute_activity
        number = 0
        while number < STEPS:
            number = await call(increment, number, start_to_close_timeout=timedelta(minutes=1))
        return number


@workflow.defn
class AwaitSignal:
    payload: int | None = None

    @workflow.signal
    def go(self, payload: int) -> None:
        self.payload = payload

    @workflow.run
    async def run(self) -> int | None:
        await workflow.wait_condition(lambda: self.payload is not None)
        return self.payload


class Temporal:
    def __init__(self, client: Any, local: bool) -> None:
        self._client = client
        self._local = local
        self._ids = count()

    async def chain(self) -> object:
        return await (await self._start(CountSteps.run, self._local)).result()

    async def park(self) -> Callable[[], Awaitable[object]]:
        handle = await self._start(AwaitSignal.run)
        result = asyncio.create_task(handle.result())

        async def wake() -> object:
            await handle.signal(AwaitSignal.go, 1)
            return await result

        return wake

    async def _start(self, *arguments: object) -> Any:
        return await self._client.start_workflow(
            *arguments, id=str(next(self._ids)), task_queue=_QUEUE, request_eager_start=True
        )


@asynccontextmanager
async def enter(folder: Path, variant: str) -> AsyncIterator[Temporal]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *("temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"),
        f"--db-filename={folder / 'temporal.sqlite'}",
        *(f"--sqlite-pragma={pragma}" for pragma in ("journal_mode=WAL", "synchronous=FULL")),
        *(f"--dynamic-config-value={setting}" for setting in _QUICKEST),
    ]
    async with Tethered(command, env={**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}):
        client = await _connect(port)
        async with Worker(
            client,
            task_queue=_QUEUE,
            workflows=[CountSteps, AwaitSignal],
            activities=[increment],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ):
            yield Temporal(client, local=variant == "local")


async def _connect(port: int) -> Any:
    async with asyncio.timeout(_START_S):
        while True:
            try:
                client = await Client.connect(f"127.0.0.1:{port}")
                await client.count_workflows()  # fails until the namespace is there
            except Exception:
                await asyncio.sleep(0.2)
            else:
                return client
