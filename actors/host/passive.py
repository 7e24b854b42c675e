"""What the actors other than runs have in common. Few of them have any commands."""

from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec

from ctrlflow.actors.host.actor import Projector, Turn
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message, Origin
from ctrlflow.ports.store import NO_FAMILY, Summary


class PassiveActor:
    """Work that is left over after a turn is taken up by a tick, so it is never busy."""

    unsettled = False
    has_companion = False

    def __init__(self) -> None:
        self.turn = Turn()
        self.origin = Origin()

    def hear(self, aside: object, origin: Origin, now: int) -> None:
        raise TypeError("This actor has no companion")

    def report(self, command: int, outcome: Any, now: int) -> None:
        raise TypeError("A passive actor has no commands")

    def settle(self, now: int) -> None:
        pass

    def interrupted(self) -> None:
        pass

    def take_commands(self, now: int) -> Sequence[tuple[int, Any]]:
        return ()


class Recorder(PassiveActor):
    """Its Facts are all that it has."""

    class Header(msgspec.Struct, frozen=True):
        pass

    header = Header()

    def summary(self) -> Summary:
        return Summary("open", NO_FAMILY, False, None)


class PassiveKind:
    accompanies: str | None = None
    project: Projector | None = None

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    async def prepare(self, messages: Sequence[Message]) -> None:
        pass

    async def perform(self, command: object) -> NoReturn:
        raise TypeError("A passive actor has no commands")
