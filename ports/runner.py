"""What ctrlflow needs to call users' code, in whatever language it is written."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from ctrlflow.definitions.plan import Code
from ctrlflow.definitions.revision import Revision

# Takes the runtime, the input and the config. Cancelling it returns at once, even if the code goes on.
Function = Callable[[Any, Any, Any], Awaitable[object]]

# If a Function's caller sets a list here, code that goes on after a cancellation adds a future of its end.
still_running: ContextVar[list[asyncio.Future[None]] | None] = ContextVar("still_running", default=None)


class ForeignError(Exception):
    """What code in another language threw. Its class has the name that it had there."""

    stack = ""


@dataclass(frozen=True)
class Unstoppable:
    """A function in another process. Like one on a thread, it goes on after a cancellation."""

    function: Callable[..., Awaitable[object]]

    async def __call__(self, *arguments: object) -> object:
        return await self.function(*arguments)


class CodeRunner(Protocol):
    async def load(self, revision_id: str, revision: Revision, code: Code) -> Function:
        """The function as the revision froze it, whatever other revisions are loaded.

        Neither loading nor calling blocks the event loop, unless an `async def` itself does. Raises the Fault
        `code-not-found`, or whatever importing the code raises.
        """

    def adopt(self, effect: Callable[[Any, Any, Any], object]) -> Function:
        """One of the host's own functions, plain or async, made to behave as a loaded one does."""

    def describe(self, error: BaseException) -> str:
        """The traceback of an exception from `load` or a function, in terms of the user's own files."""
