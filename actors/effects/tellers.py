"""The actors that tell of records in their Facts: one for each entity, recipient and collection."""

from collections.abc import Sequence

from ctrlflow.actors.host.actor import Reaction
from ctrlflow.actors.host.passive import PassiveKind, Recorder
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message, Tell


class Teller(Recorder):
    def receive(self, message: Message, now: int) -> None:
        if isinstance(body := message.body, Tell):
            self.turn.reactions.append(
                Reaction(message.origin, message.cause or message.id, (body.what, body.data))
            )


class TellerKind(PassiveKind):
    header_type = Recorder.Header
    part_type = None

    def __init__(self, name: str, limits: Limits) -> None:
        super().__init__(limits)
        self.name = name

    def create(self, id: str, uid: str) -> Teller:
        return Teller()

    async def restore(self, id: str, uid: str, header: object, parts: Sequence[object]) -> Teller:
        return Teller()
