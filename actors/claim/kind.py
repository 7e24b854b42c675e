"""Claims as the host sees them."""

from collections.abc import Sequence

from ctrlflow.actors.claim.actor import ClaimActor
from ctrlflow.actors.claim.state import Header, Part
from ctrlflow.actors.host.passive import PassiveKind


class ClaimKind(PassiveKind):
    name = "claim"
    header_type = Header
    part_type = Part

    def create(self, id: str, uid: str) -> ClaimActor:
        return ClaimActor(Header(), (), self._limits)

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[Part]) -> ClaimActor:
        return ClaimActor(header, parts, self._limits)
