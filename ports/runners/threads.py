"""Threads for calls that may block, or never end.

ThreadPoolExecutor will not do: the interpreter waits for its threads at exit.
"""

import asyncio
import contextlib
import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from ctrlflow.ports.runner import still_running

T = TypeVar("T")


class _Call:
    __slots__ = ("arguments", "context", "ended", "function", "future", "running")

    def __init__(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self.function = function
        self.arguments = arguments
        self.context = contextvars.copy_context()
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.running = False
        self.ended: asyncio.Future[None] | None = None  # for whoever waits for it after a cancellation

    def run(self) -> tuple[object, Exception | None]:
        arguments = self.arguments  # Read before the check, since a cancellation drops them.
        self.running = True  # Also before it, or a cancellation in between would take this for not started.
        if self.future.cancelled():
            return None, None
        try:
            return self.context.run(self.function, *arguments), None
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, StopIteration):
                return None, error
            # These would stop the loop, pass for a cancellation, or be refused by the future.
            failure = RuntimeError(f"The code raised {error!r}")
            failure.__cause__ = error
            return None, failure

    def report(self, result: object, error: Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self.future.get_loop().call_soon_threadsafe(self._settle, result, error)

    def _settle(self, result: object, error: Exception | None) -> None:
        self.running = False
        if self.ended and not self.ended.done():
            self.ended.set_result(None)
        if self.future.cancelled():
            if inspect.iscoroutine(result):
                result.close()
        elif error is None:
            self.future.set_result(result)
        else:
            self.future.set_exception(error)


class Threads:
    """Up to `limit` daemon threads, each started only when all the others are busy."""

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._limit = limit
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._started = 0
        self._unfinished = 0
        self._closed = False

    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Cancelling returns at once. A call that has started keeps its thread until it ends."""
        if self._closed:
            raise _closed()
        if self._started <= self._unfinished and self._started < self._limit:
            threading.Thread(target=self._work, name=f"{self._name}-{self._started}", daemon=True).start()
            self._started += 1
        call = _Call(function, arguments)
        with self._lock:
            self._unfinished += 1
        self._calls.put(call)
        try:
            result: T = await call.future
        except asyncio.CancelledError:
            if call.running and (running := still_running.get()) is not None:
                call.ended = call.future.get_loop().create_future()
                running.append(call.ended)
            raise
        finally:
            call.arguments = ()  # A cancelled call may stay queued for long.
        return result

    def close(self) -> None:
        """Fails the calls that have not started. Each thread ends after its present call, unwaited for."""
        self._closed = True
        with contextlib.suppress(queue.Empty):
            while call := self._calls.get_nowait():
                call.report(None, _closed())
        for _ in range(self._started):
            self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            outcome = call.run()
            with self._lock:
                self._unfinished -= 1
            call.report(*outcome)
            del call, outcome


def _closed() -> RuntimeError:
    return RuntimeError("The code runner is closed")
