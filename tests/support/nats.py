"""Real nats-server processes on loopback, for tests."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ops.nats_server import find_program
from ctrlflow.ports.brokers.nats import NatsBroker


class NatsServer:
    """`with NatsServer(tmp_path / "nats") as server:` and then `server.url`. It keeps its port."""

    def __init__(self, folder, extra_config="", jetstream=True):
        self.folder = Path(folder)
        self.extra_config = extra_config
        self.jetstream = jetstream
        self.port = None
        self._process = None

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        storage = 'jetstream { store_dir: "store", max_file_store: 64GB }' if self.jetstream else ""
        config = f'listen: "127.0.0.1:{self.port or -1}"\n{storage}\n{self.extra_config}\n'
        (self.folder / "server.conf").write_text(config)
        with (self.folder / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                [find_program(), "-c", "server.conf", "--ports_file_dir", "."],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                ports = json.loads(next(self.folder.glob(f"*_{self.pid}.ports")).read_text())
            except (StopIteration, ValueError):
                time.sleep(0.005)
            else:
                self.port = int(ports["nats"][0].rpartition(":")[2])
                return self
        self.kill()
        raise RuntimeError(f"nats-server did not start:\n{self.log}")

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    def wipe(self):
        """Lose the disk. A running server is killed for that, and started again."""
        was_running = self._process.poll() is None
        self.kill()
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        if was_running:
            self.start()

    def freeze(self):
        os.kill(self.pid, signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        os.kill(self.pid, signal.SIGCONT)

    def _end(self, how):
        if self._process and self._process.poll() is None:
            self._process.send_signal(how)
            self._process.send_signal(signal.SIGCONT)
            self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class NatsCluster:
    """Three `nodes`, named n0 to n2. `url` lists them all. They may still be choosing a leader."""

    def __init__(self, folder, extra_config="", size=3):
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(size)]
            ports = [each.getsockname()[1] for each in sockets]
        routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
        self.nodes = [
            NatsServer(
                Path(folder) / f"n{number}",
                f"server_name: n{number}\n"
                f'cluster {{ name: test, listen: "127.0.0.1:{port}", routes: [{routes}] }}\n{extra_config}',
            )
            for number, port in enumerate(ports)
        ]

    @property
    def url(self):
        return ",".join(node.url for node in self.nodes)

    def start(self):
        try:
            for node in self.nodes:
                node.start()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        for node in self.nodes:
            node.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


async def refusal(call):
    """The CtrlflowError that the call must raise."""
    with pytest.raises(CtrlflowError) as caught:
        await call
    return caught.value


async def eventually(attempt):
    """The result of the first attempt that is not refused."""
    async with asyncio.timeout(60):
        while True:
            with suppress(CtrlflowError):
                return await attempt()
            await asyncio.sleep(0.02)


async def read(ingress, count, limit=100):
    """At least `count` deliveries, through any outage."""
    got = []
    async with asyncio.timeout(60):
        while len(got) < count:
            batch = await eventually(lambda: ingress.fetch(limit))
            assert len(batch) <= limit
            got += batch
    return got


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@asynccontextmanager
async def connected(url, limits=None, **options):
    broker = await NatsBroker.connect(url, Subjects(), limits or Limits(), **options)
    try:
        yield broker
    finally:
        await broker.close()


async def refused_connection(url, **options):
    return await refusal(NatsBroker.connect(url, Subjects(), Limits(), **options))
