"""Issues as the host sees them."""

from collections.abc import Sequence

from ctrlflow.actors.host.passive import PassiveKind
from ctrlflow.actors.issue import facts
from ctrlflow.actors.issue.actor import IssueActor
from ctrlflow.actors.issue.state import Header, Part


class IssueKind(PassiveKind):
    name = "issue"
    header_type = Header
    part_type = Part
    project = staticmethod(facts.project)

    def create(self, id: str, uid: str) -> IssueActor:
        return IssueActor(id, uid, Header(), (), self._limits)

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[Part]) -> IssueActor:
        return IssueActor(id, uid, header, parts, self._limits)
