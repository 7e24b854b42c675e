"""The requests under way in one server, bounded in number and in bytes."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager

import structlog

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.brokers.refusals import as_reply, body_too_large, max_body

MAX_REQUESTS = 10_000
_LARGEST_BODIES_AT_ONCE = 4

Answerer = Callable[[str, bytes], Awaitable[bytes]]
log = structlog.get_logger()


class Serving:
    def __init__(self, handler: Answerer, limits: Limits) -> None:
        self._handler = handler
        self._limits = limits
        self._max_body = max_body(limits)
        self._tasks: dict[asyncio.Task[None], int] = {}
        self._held_bytes = 0

    def refusal(self, size: int) -> bytes | None:
        """The reply to a request of this size if it cannot be taken now."""
        if size > self._max_body:
            return as_reply(body_too_large("request", size, self._limits))
        room = _LARGEST_BODIES_AT_ONCE * self._max_body - self._held_bytes
        if len(self._tasks) >= MAX_REQUESTS or size > room:
            message = (
                f"The worker has {len(self._tasks):,} requests of {self._held_bytes:,} bytes under way, "
                "and did not act on this one. Send it again shortly, or add workers."
            )
            return as_reply(CtrlflowError("overloaded", message))
        return None

    def start(self, size: int, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks[task] = size
        self._held_bytes += size
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._held_bytes -= self._tasks.pop(task)

    @contextmanager
    def holding(self, reply: bytes) -> Iterator[None]:
        """Count a reply against the bound while it is on its way out."""
        self._held_bytes += len(reply)
        try:
            yield
        finally:
            self._held_bytes -= len(reply)

    async def answer(self, subject: str, data: bytes) -> bytes:
        """The handler's reply, or an error in its place."""
        try:
            reply = await self._handler(subject, data)
        except CtrlflowError as error:
            return as_reply(error)
        except Exception:
            log.exception("request failed", subject=subject)
            message = f"The worker failed while answering {subject[:100]}. Its log has the cause."
            return as_reply(CtrlflowError("internal-error", message))
        if len(reply) > self._max_body:
            return as_reply(body_too_large("reply", len(reply), self._limits))
        return reply

    async def cancel(self) -> None:
        # A handler may be the one that stops its server.
        others = [task for task in self._tasks if task is not asyncio.current_task()]
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
