"""Real `ctrlflow worker` processes to start, kill, freeze and drain."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from ctrlflow.ops.lab.nats import HERE, Place
from ctrlflow.ops.settings import Options
from ctrlflow.ports.tether import Tethered


class WorkerProcess:
    """`async with WorkerProcess({"nats": url, "data": folder}, log) as worker`. It cannot outlive us.

    Starting does not wait for it to join: ask `ctrlflow.api.workers` for its pid.
    """

    _tethered: Tethered

    def __init__(
        self, options: Options, log: Path, place: Place = HERE, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        self.place = place
        self.told_to_end = False
        inherited = {name: text for name, text in os.environ.items() if not name.startswith("CTRLFLOW_")}
        given = {
            f"CTRLFLOW_{name.upper()}": str(value) for name, value in options.items() if value is not None
        }
        self._env = {**inherited, **given, **(env or {})}

    @property
    def pid(self) -> int:
        return self._tethered.process.pid

    @property
    def exit_status(self) -> int | None:
        return self._tethered.process.returncode

    async def start(self) -> Self:
        command = [*self.place.enter, sys.executable, "-m", "ctrlflow", "worker"]
        with self.log.open("ab") as log:
            self._tethered = await Tethered(command, env=self._env, stdout=log, stderr=log).__aenter__()
        self.told_to_end = False
        return self

    async def kill(self) -> None:
        self.told_to_end = True
        await self._tethered.end()

    async def drain(self) -> int:
        """Ask it to stop, and return its exit status once it has."""
        self.told_to_end = True
        self._signal(signal.SIGTERM)
        status = await self._tethered.process.wait()
        await self._tethered.end()
        return status

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            self._tethered.process.send_signal(number)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.kill()
