"""Actors that all runs share. They belong to no family, record no Facts and have no commands."""

from collections.abc import Sequence
from typing import Any, NoReturn

from ctrlflow.actors.host.actor import Turn
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message, Origin


class SharedActor:
    """Work that is left over after a turn is taken up by a tick, so it is never busy."""

    unsettled = False

    def __init__(self) -> None:
        self.turn = Turn()
        self.origin = Origin()

    def report(self, command: int, outcome: object, now: int) -> NoReturn:
        raise TypeError("A shared actor has no commands")

    def settle(self, now: int) -> None:
        pass

    def interrupted(self) -> None:
        pass

    def take_commands(self, now: int) -> Sequence[tuple[int, Any]]:
        return ()


class SharedKind:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    async def prepare(self, messages: Sequence[Message]) -> None:
        pass

    async def perform(self, command: object) -> NoReturn:
        raise TypeError("A shared actor has no commands")
