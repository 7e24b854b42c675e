"""Real nats-server processes to start, kill, freeze and wipe."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from ctrlflow.ops.nats_server import find_program
from ctrlflow.ports.tether import tied

_START_S = 60.0


class Place(NamedTuple):
    """Where a process runs: its address, and the words before its command that put it there."""

    address: str = "127.0.0.1"
    enter: tuple[str, ...] = ()


HERE = Place()


class NatsServer:
    """`with NatsServer(folder) as server:` and then `server.url`. It keeps its port, and dies with us."""

    _process: subprocess.Popen[bytes]

    def __init__(
        self, folder: str | Path, extra_config: str = "", jetstream: bool = True, place: Place = HERE
    ) -> None:
        self.folder = Path(folder)
        self.extra_config = extra_config
        self.jetstream = jetstream
        self.place = place
        self.port: int | None = None

    @property
    def url(self) -> str:
        return f"nats://{self.place.address}:{self.port}"

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return hasattr(self, "_process") and self._process.poll() is None

    @property
    def log(self) -> str:
        return (self.folder / "server.log").read_text(errors="replace")

    def start(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        storage = 'jetstream { store_dir: "store", max_file_store: 64GB }' if self.jetstream else ""
        config = f'listen: "{self.place.address}:{self.port or -1}"\n{storage}\n{self.extra_config}\n'
        (self.folder / "server.conf").write_text(config)
        with (self.folder / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                tied([*self.place.enter, find_program(), "-c", "server.conf", "--ports_file_dir", "."]),
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_S
        while self.running and time.monotonic() < deadline:
            try:
                ports = json.loads(next(self.folder.glob(f"*_{self.pid}.ports")).read_text())
            except (StopIteration, ValueError):
                time.sleep(0.005)
            else:
                self.port = int(ports["nats"][0].rpartition(":")[2])
                return self
        self.kill()
        raise RuntimeError(f"nats-server did not start:\n{self.log}")

    def stop(self) -> None:
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def wipe(self) -> None:
        """Lose the disk. A running server is killed for that, and started again."""
        was_running = self.running
        self.kill()
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        if was_running:
            self.start()

    def freeze(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def _end(self, how: signal.Signals) -> None:
        if self.running:
            self._process.send_signal(how)
            self._process.send_signal(signal.SIGCONT)
            self._process.wait()
        if hasattr(self, "_process") and self._process.stdin:
            self._process.stdin.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()


class NatsCluster:
    """One of the `nodes` at each place, named from n0. They may still be choosing a leader once started."""

    def __init__(
        self, folder: str | Path, extra_config: str = "", places: Sequence[Place] = (HERE, HERE, HERE)
    ) -> None:
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server((HERE.address, 0))) for _ in places]
            ends = [f"{at.address}:{free.getsockname()[1]}" for at, free in zip(places, sockets, strict=True)]
        routes = ", ".join(f'"nats://{end}"' for end in ends)
        self.nodes = [
            NatsServer(
                Path(folder) / f"n{number}",
                f"server_name: n{number}\n"
                f'cluster {{ name: lab, listen: "{ends[number]}", routes: [{routes}] }}\n{extra_config}',
                place=place,
            )
            for number, place in enumerate(places)
        ]

    @property
    def url(self) -> str:
        return ",".join(node.url for node in self.nodes)

    def start(self) -> Self:
        try:
            for node in self.nodes:
                node.start()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        for node in self.nodes:
            node.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
