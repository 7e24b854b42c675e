"""Calls the `fn`, `decide` or `act` of users' code, which may go on after a cancellation."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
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
        self._going_on: list[asyncio.Future[Any]] = []
        self._returned: list[object] = []

    async def call(self, args: object, *more: object) -> object:
        """With its own copy of the args first, unless it has no room for them."""
        arguments = (decode(encode(args)), *more) if _takes(self._function, 1 + len(more)) else more
        goes_on: Callable[..., Awaitable[object]]
        if isinstance(self._function, Unstoppable):
            goes_on = partial(self._see_through, self._function)
        elif (adopted := self._outfit.adopt(self._function)) is self._function:
            return await adopted(*arguments)
        else:
            goes_on = self._outfit.adopt(self._on_its_thread)
        callers, token = still_running.get(), still_running.set(self._going_on)
        try:
            return await goes_on(*arguments)
        finally:
            with suppress(ValueError):  # from the garbage collector, whose context is another
                still_running.reset(token)
            if callers is not None:
                callers += self._going_on

    @property
    def outlives_cancellation(self) -> bool:
        return bool(self._going_on) or any(not inspect.isawaitable(each) for each in self._returned)

    async def late_result(self) -> object:
        """Of a call that was cancelled, once it has ended."""
        if self._going_on:
            await asyncio.wait(self._going_on)
        if not self._returned or inspect.isawaitable(self._returned[0]):
            raise CtrlflowError("code-error", "The function ended without a result.")
        return self._returned[0]

    async def _see_through(self, function: Unstoppable, *arguments: object) -> object:
        work = asyncio.create_task(function(*arguments))
        work.add_done_callback(self._keep_result)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            self._going_on.append(work)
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
