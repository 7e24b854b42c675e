"""The deployment under test: its processes, its hosts and its disk."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
import nats
from nats.aio.client import Client as Connection
from nats.js.api import StreamInfo

from ctrlflow.ops.chaos.ledger import FOLDER_VARIABLE, WORKER_VARIABLE, Ledger, Ousted
from ctrlflow.ops.chaos.roster import Roster
from ctrlflow.ops.chaos.senders import connect
from ctrlflow.ops.lab.namespaces import Disk, Sandbox
from ctrlflow.ops.lab.nats import HERE, NatsCluster, NatsServer, Place
from ctrlflow.ops.lab.workers import WorkerProcess
from ctrlflow.ops.settings import Options

if TYPE_CHECKING:
    from ctrlflow.ops.lab.postgres import PostgresServer

INGRESS_STREAM = "CTRLFLOW_INGRESS"
EVENTS_STREAM = "CTRLFLOW_EVENTS"
_WORKERS = 3
_DISK_BYTES = 8 * 1024**3  # in memory, and only as much as is used


class Plan(msgspec.Struct, frozen=True):
    store: Literal["sqlite", "postgres"]
    runs: int
    faults: int
    seed: int
    nodes: int
    only: tuple[str, ...]  # the kinds of fault, or none for the usual ones
    lease: float
    patience: float


async def comes_true(condition: Callable[[], object], within_s: float) -> bool:
    deadline = time.monotonic() + within_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.02)
    return True


class Rig:
    nodes: list[NatsServer]
    connections: list[Connection]  # one to each node, at first
    options: Options  # for a worker or a client

    def __init__(self, plan: Plan, folder: Path, sandbox: Sandbox | None, stack: AsyncExitStack) -> None:
        self.plan = plan
        self.folder = folder
        self.sandbox = sandbox
        self.ledger = Ledger(folder / "ledger")
        self.workers: dict[str, WorkerProcess] = {}
        self.roster = Roster(self.workers, self.ledger)
        self.disk: Disk | None = None
        self.postgres: PostgresServer | None = None
        self._stack = stack
        self._numbers = count(1)

    async def set_up(self) -> None:
        for name in ("ledger", "logs", "disk"):
            (self.folder / name).mkdir()
        if self.sandbox:
            self.disk = self._stack.enter_context(self.sandbox.disk(self.folder / "disk", _DISK_BYTES))
        self.options = {"data": self.folder / "disk" / "data", "lease": self.plan.lease}
        if self.plan.store == "postgres":
            from ctrlflow.ops.lab.postgres import PostgresServer  # needs the postgres extra

            server = PostgresServer(host=(self.sandbox or HERE).address, parent=self.folder / "disk")
            self.postgres = await self._stack.enter_async_context(server)
            self.options["store"] = server.url
        places = [self._new_host() for _ in range(self.plan.nodes)]
        if len(places) == 1:
            self.nodes = [self._stack.enter_context(NatsServer(self.folder / "nats", place=places[0]))]
        else:
            self.nodes = self._stack.enter_context(NatsCluster(self.folder / "nats", places=places)).nodes
        self.connections = [await connect(self.urls(first), self._stack) for first in range(len(self.nodes))]
        for _ in range(_WORKERS):
            await self.add_worker(self._new_host())

    def urls(self, first: int = 0) -> list[str]:
        return [self.nodes[(first + offset) % len(self.nodes)].url for offset in range(len(self.nodes))]

    async def add_worker(self, place: Place) -> None:
        number = next(self._numbers)
        name = f"worker-{number}"
        worker = WorkerProcess(
            {**self.options, "nats": ",".join(self.urls(number))},
            self.folder / "logs" / f"{name}.log",
            place,
            {FOLDER_VARIABLE: str(self.ledger.folder), WORKER_VARIABLE: name},
        )
        self.workers[name] = await self._stack.enter_async_context(worker)

    async def kill_worker(self, name: str) -> Place:
        worker = self.workers.pop(name)
        self.ledger.write(Ousted(name, time.monotonic()))
        await worker.kill()
        return worker.place

    async def stream(self, name: str, subjects: str | None = None) -> StreamInfo | None:
        for connection in self.connections:
            with suppress(nats.errors.Error, OSError):
                return await connection.jsm(timeout=1).stream_info(name, subjects)
        return None

    async def leader(self, stream: str) -> NatsServer | None:
        info = await self.stream(stream)
        leader = info and info.cluster and info.cluster.leader
        return next((node for node in self.nodes if node.folder.name == leader), None)

    async def lagging_nodes(self) -> list[NatsServer] | None:
        """Those whose replica of a stream is not current, or None while a stream has no leader."""
        lagging: set[str | None] = set()
        for name in (INGRESS_STREAM, EVENTS_STREAM):
            info = await self.stream(name)
            replicas = (info and info.cluster and info.cluster.replicas) or []
            if not info or len(replicas) != len(self.nodes) - 1:
                return None
            lagging.update(replica.name for replica in replicas if not replica.current)
        return [node for node in self.nodes if node.folder.name in lagging]

    def _new_host(self) -> Place:
        return self.sandbox.add_host() if self.sandbox else HERE
