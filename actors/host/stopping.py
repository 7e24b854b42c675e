"""Stops a command's task, and sees it out if its actor wants to know when it has really ended."""

import asyncio
from typing import Any

import structlog

from ctrlflow.actors.host.actor import StillRunning, Stop
from ctrlflow.ports.clock import Clock, Millis

log = structlog.get_logger()

# The message of a cancellation that the actor decided on. One without it is to be taken as a crash.
UNWANTED = "Its result is no longer wanted."
WATCHER_NAME = "ctrlflow-stopped-step"


def stop_task(task: asyncio.Task[Any] | None, stop: Stop, clock: Clock, run: str) -> asyncio.Task[Any] | None:
    """For an awaited stop, returns a task that ends with this one, or with the grace."""
    if task:
        task.cancel(None if stop.forced else UNWANTED)
    if not stop.awaited:
        return None
    until = None if stop.grace_ms is None else clock.now() + stop.grace_ms
    watcher = asyncio.create_task(_see_out(task, until, clock, run, stop.path), name=WATCHER_NAME)
    if task and until is None:  # nothing else would bound it, once the watcher is cancelled
        watcher.add_done_callback(lambda _: task.cancel())
    return watcher


async def _see_out(
    task: asyncio.Task[Any] | None, until: Millis | None, clock: Clock, run: str, path: str
) -> StillRunning | None:
    ended = asyncio.Event()
    if task:
        task.add_done_callback(lambda _: ended.set())
    while task and not task.done() and (until is None or clock.now() < until):
        await clock.wait(ended, until)
    if not task or task.done():
        return None
    log.warning(
        "A cancelled step is still running after its grace, and may yet take effect", run=run, path=path
    )
    return StillRunning(path)
