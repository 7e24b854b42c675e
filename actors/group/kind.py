"""A group only records who joins and leaves. Its members are a projection."""

from collections.abc import Sequence

from ctrlflow.actors.group import membership
from ctrlflow.actors.host.passive import PassiveKind, Recorder
from ctrlflow.definitions.messages import Message, SetMember


class GroupActor(Recorder):
    def receive(self, message: Message, now: int) -> None:
        if isinstance(body := message.body, SetMember):
            self.turn.facts.append(
                ("added" if body.member else "removed", {"group": message.to, "user": body.user})
            )


class GroupKind(PassiveKind):
    name = "group"
    header_type = Recorder.Header
    part_type = None
    project = staticmethod(membership.project)

    def create(self, id: str, uid: str) -> GroupActor:
        return GroupActor()

    async def restore(self, id: str, uid: str, header: object, parts: Sequence[object]) -> GroupActor:
        return GroupActor()
