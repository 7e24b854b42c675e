"""Riding out the absence of the store or the broker."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.store import RETRY_S

T = TypeVar("T")

log = structlog.get_logger()


class TermEnded(CtrlflowError):
    """What was asked of a worker's term may or may not have been done before that ended."""

    def __init__(self) -> None:
        super().__init__("worker-stopped", "The worker stopped, or lost its lease. Try again.")


async def patiently(doing: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until a port no longer refuses, saying so once at each end of the outage."""
    reported = None
    while True:
        try:
            result = await attempt()
        except CtrlflowError as error:
            if error.code != reported:
                reported = error.code
                log.warning(f"Cannot {doing}; trying until it works", cause=error.message)
            await asyncio.sleep(RETRY_S)
        else:
            if reported:
                log.info(f"Can {doing} again")
            return result
