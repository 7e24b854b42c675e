"""Two actors of one id that must never disagree, such as a run and its task space.

Each has its own mailbox, state and Facts. But what they tell each other is heard at once, and is committed
together with what it leads to, so nothing can come between.
"""

from ctrlflow.actors.host.batch import Batch
from ctrlflow.actors.host.resident import Resident


def confer(resident: Resident, companion: Resident, now: int) -> None:
    """Until neither has more to say."""
    _note_cause(companion)
    while resident.actor.turn.asides or companion.actor.turn.asides:
        companion.stirred = True
        for speaker, listener in ((resident, companion), (companion, resident)):
            turn = speaker.actor.turn
            asides, turn.asides = turn.asides, []
            for aside in asides:
                listener.cause = speaker.cause
                listener.actor.hear(aside, speaker.actor.origin, now)
                _note_cause(companion)


def record(companion: Resident, batch: Batch, now: int) -> None:
    if companion.stirred:
        batch.pressing |= bool(companion.actor.turn.reactions)
        batch.record(companion, companion.actor.summary(), None, now)
        companion.actor.turn.clear()
        companion.stirred = False


def _note_cause(companion: Resident) -> None:
    """One turn may answer several messages, and each Fact is to name its own."""
    for reaction in reversed(companion.actor.turn.reactions):
        if reaction.cause:
            return
        reaction.cause = companion.cause
