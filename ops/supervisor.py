"""Keeps a number of worker processes running: one that dies or stalls is replaced."""

import asyncio
import itertools
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress

import structlog

from ctrlflow.actors.host.membership import Timing
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import decode
from ctrlflow.ports.tether import Tethered

log = structlog.get_logger()

_COMMAND = (sys.executable, "-P", "-m", "ctrlflow", "worker", "--supervised")
_BEAT_S = 0.25
_START_S = 120.0  # until its first beat
_CONNECTING_S = 5.0  # the least that it may be silent from then until it is ready
# A step can kill a worker before it is ready, and is found out only after several takeovers.
_FIRST_TRIES = 6
_LEAVE_S = 10.0  # beyond the grace, to hand its partitions over
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5.0
_STEADY_S = 10.0  # one that has lived this long is replaced with the shortest pause again


async def beat(write: Callable[[str], None]) -> None:
    """A supervised worker writes a line of JSON on stdout once it is ready, and blank ones all its life."""
    while True:
        write("\n")
        await asyncio.sleep(_BEAT_S)


@asynccontextmanager
async def supervising(count: int, environment: Mapping[str, str], timing: Timing) -> AsyncIterator[list[int]]:
    """Gives the first workers' pids once all are ready, or raises why one was not. They drain at the end."""
    posts = [_Post(environment, timing) for _ in range(count)]
    keepers = [asyncio.create_task(post.keep_filled()) for post in posts]
    try:
        yield await asyncio.gather(*(post.first_ready for post in posts))
    finally:
        for keeper in keepers:
            keeper.cancel()
        await asyncio.wait(keepers)


class _Post:
    """One worker's place, and whichever process fills it."""

    def __init__(self, environment: Mapping[str, str], timing: Timing) -> None:
        self._environment = environment
        self._timing = timing
        self._loop = asyncio.get_running_loop()
        self.first_ready: asyncio.Future[int] = self._loop.create_future()
        self._said = b""
        self._patience_s = _START_S
        self._silent_beats = 0

    async def keep_filled(self) -> None:
        pause_s = _FIRST_PAUSE_S
        for tries in itertools.count(1):
            began = self._loop.time()
            try:
                end = await self._run_one()
            except OSError as error:
                end = CtrlflowError("worker-failed", f"A worker cannot be started: {error}.")
            if not self.first_ready.done() and (end.code != "worker-failed" or tries == _FIRST_TRIES):
                self.first_ready.set_exception(end)
                return
            if self._loop.time() > began + _STEADY_S:
                pause_s = _FIRST_PAUSE_S
            log.warning("Replacing a worker", cause=end.message, pause_s=pause_s)
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    async def _run_one(self) -> CtrlflowError:
        """Returns what ended it."""
        self._said, self._patience_s, self._silent_beats = b"", _START_S, 0
        with ExitStack() as stack:
            ours, theirs = os.pipe()
            stack.callback(os.close, ours)
            stack.callback(os.close, theirs)
            os.set_blocking(ours, False)
            async with Tethered(_COMMAND, env=self._environment, stdout=theirs) as child:
                pid = child.process.pid
                self._loop.add_reader(ours, self._listen, ours, pid)
                stack.callback(self._loop.remove_reader, ours)
                try:
                    how = await self._watch(child)
                except asyncio.CancelledError:
                    await child.end(grace_s=self._timing.grace_s + _LEAVE_S)
                    raise
                self._listen(ours, pid)
        if self._said.endswith(b"\n") and (error := decode(self._said).get("error")):
            return CtrlflowError(error["code"], error["message"])
        return CtrlflowError("worker-failed", f"The worker with pid {pid} {how}.")

    async def _watch(self, child: Tethered) -> str:
        # Beats are counted, not timed, so that a pause of this process is not held against the worker.
        while self._silent_beats * _BEAT_S <= self._patience_s:
            with suppress(TimeoutError):
                async with asyncio.timeout(_BEAT_S):
                    status = await child.process.wait()
                return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            self._silent_beats += 1
        return "was frozen, or a step held its event loop, for longer than its lease"

    def _listen(self, pipe: int, pid: int) -> None:
        with suppress(BlockingIOError):
            heard = os.read(pipe, 65536)
            self._silent_beats = 0
            if not self._said.endswith(b"\n"):
                self._said = (self._said + heard).lstrip()
                self._patience_s = max(self._timing.lease_s, _CONNECTING_S)
                if self._said.endswith(b"\n") and "pid" in decode(self._said):
                    self._patience_s = self._timing.lease_s
                    if not self.first_ready.done():
                        self.first_ready.set_result(pid)
