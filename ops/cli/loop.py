"""The event loop that a command runs in, with its logs and the signals that stop it."""

import asyncio
import gc
import os
import signal
import threading
import time
from argparse import Namespace
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import uvloop

from ctrlflow.ops.cli.command import INTERRUPTED
from ctrlflow.ops.cli.logs import log_to
from ctrlflow.ops.cli.output import Output

T = TypeVar("T")

_ECHO_S = 0.3  # a wrapper such as `timeout` passes on the Ctrl-C that we have had already


def run_in_loop(work: Coroutine[Any, Any, T], given: Namespace, out: Output) -> T:
    """Raises KeyboardInterrupt, once the work has tidied up, if a signal stopped it."""
    gc.enable()
    with closing(work), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        log_to(out, given.log_level)
        task = runner.get_loop().create_task(work)
        try:
            with _cancelled_by_signals(task):
                return runner.get_loop().run_until_complete(task)
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None


@contextmanager
def _cancelled_by_signals(task: asyncio.Task[Any]) -> Iterator[None]:
    """A second Ctrl-C ends the process even if a step holds the loop. That is a crash, and loses nothing."""
    first_at: float | None = None

    def stop(number: int, _: object) -> None:
        nonlocal first_at
        if first_at is None:
            first_at = time.monotonic()
            task.get_loop().call_soon_threadsafe(task.cancel)
        elif number == signal.SIGINT and time.monotonic() > first_at + _ECHO_S:
            os._exit(INTERRUPTED)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
