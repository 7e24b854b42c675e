"""Calls the `fn`, `decide` or `act` of users' code, which on a thread goes on after a cancellation."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ctrlflow.actors.effects.outfit import Outfit
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import decode, encode
from ctrlflow.ports.runner import Unstoppable, still_running


class Callback:
    """For one call."""

    def __init__(self, function: Callable[..., object], role: str, outfit: Outfit) -> None:
        if not callable(function):
            message = f"The {role} is of type {type(function).__name__}. Give a function, and do not call it."
            raise CtrlflowError("invalid-effect", message)
        self._function = function
        self._outfit = outfit
        self._threads: list[asyncio.Future[Any]] = []
        self._returned: list[object] = []

    async def call(self, args: object, *more: object) -> object:
        """With its own copy of the args first, unless it has no room for them."""
        arguments = (decode(encode(args)), *more) if _takes(self._function, 1 + len(more)) else more
        if isinstance(self._function, Unstoppable):
            return await self._see_through(asyncio.create_task(self._function(*arguments)))
        if (adopted := self._outfit.adopt(self._function)) is self._function:
            return await adopted(*arguments)
        callers, token = still_running.get(), still_running.set(self._threads)
        try:
            return await self._outfit.adopt(self._on_its_thread)(*arguments)
        finally:
            with suppress(ValueError):  # from the garbage collector, whose context is another
                still_running.reset(token)
            if callers is not None:
                callers += self._threads

    @property
    def outlives_cancellation(self) -> bool:
        return bool(self._threads) or any(not inspect.isawaitable(each) for each in self._returned)

    async def late_result(self) -> object:
        """Of a call that was cancelled, once its thread has ended."""
        if self._threads:
            await asyncio.wait(self._threads)
        if not self._returned or inspect.isawaitable(self._returned[0]):
            raise CtrlflowError("code-error", "The function ended without a result.")
        return self._returned[0]

    async def _see_through(self, work: asyncio.Task[Any]) -> object:
        work.add_done_callback(self._keep_result)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            self._threads.append(work)
            if (callers := still_running.get()) is not None:
                callers.append(work)
            raise

    def _keep_result(self, work: asyncio.Task[Any]) -> None:
        if not work.cancelled() and not work.exception():
            self._returned.append(work.result())

    def _on_its_thread(self, *arguments: object) -> Any:
        self._returned.append(result := self._function(*arguments))
        return result


def _takes(function: Callable[..., object], count: int) -> bool:
    """By what it requires or names `args`, so that a default such as `lambda item=item:` is left alone."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return True
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(positional) >= count and positional[0].name == "args":
        return True
    return sum(p.default is p.empty for p in positional) >= count or any(
        p.kind is p.VAR_POSITIONAL for p in parameters
    )
