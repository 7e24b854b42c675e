"""Limits as the host sees them."""

from collections.abc import Sequence

from ctrlflow.actors.host.passive import PassiveKind
from ctrlflow.actors.limit.actor import LimitActor
from ctrlflow.actors.limit.state import Header, Part


class LimitKind(PassiveKind):
    name = "limit"
    header_type = Header
    part_type = Part

    def create(self, id: str, uid: str) -> LimitActor:
        return LimitActor(id, Header(), (), self._limits)

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[Part]) -> LimitActor:
        return LimitActor(id, header, parts, self._limits)
