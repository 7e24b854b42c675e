"""An Automation's Cancel that has overtaken the start of its run, which another binding is yet to send.

It is kept until a tick, since that waits for every firing of a Fact from before its time.
"""

from collections.abc import Callable

from ctrlflow.actors.host.actor import Reaction, Turn
from ctrlflow.actors.run.state import Rare
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.messages import Cancel, Message, Misfire


def may_be_early(message: Message) -> bool:
    return message.firing is not None and message.firing.attempt == 1


def give_up(rare: Rare, turn: Turn, error: CtrlflowError, wanted: Callable[[Message], bool]) -> None:
    """Their firings fail, except those that are still `wanted`."""
    for kept in rare.early_cancels:
        if not wanted(kept):
            assert kept.firing and isinstance(kept.body, Cancel)
            misfire = Misfire(kept.firing, kept.to, kept.body, error.code, error.message)
            turn.reactions.append(Reaction(kept.origin, message=("automation", kept.firing.binding, misfire)))
    rare.early_cancels = tuple(filter(wanted, rare.early_cancels))
