"""Loading that many calls wait for together."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Makes each key's value once for all who wait, even if they give up. A failure is not remembered."""

    def __init__(self) -> None:
        self.ready: dict[Hashable, T] = {}
        self._making: dict[Hashable, tuple[asyncio.Task[T], list[asyncio.Future[T]]]] = {}

    async def get(self, key: Hashable, make: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
        if key in self.ready:
            return self.ready[key]
        if key not in self._making:
            task = asyncio.create_task(make(*arguments))
            task.add_done_callback(functools.partial(self._finish, key))
            self._making[key] = (task, [])
        # Not asyncio.shield, with which cancelling many waiters takes quadratic time.
        waiter: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._making[key][1].append(waiter)
        return await waiter

    def clear(self) -> None:
        self.ready.clear()
        for task, _ in self._making.values():
            task.cancel()

    def _finish(self, key: Hashable, task: asyncio.Task[T]) -> None:
        _, waiters = self._making.pop(key)
        error = RuntimeError("Loading the code was interrupted") if task.cancelled() else task.exception()
        if error is None:
            self.ready[key] = task.result()
        for waiter in waiters:
            if waiter.cancelled():
                continue
            if error is None:
                waiter.set_result(task.result())
            else:
                waiter.set_exception(error)
