"""Projects as the host sees them."""

from collections.abc import Sequence

from ctrlflow.actors.host.passive import PassiveKind
from ctrlflow.actors.project import facts
from ctrlflow.actors.project.actor import ProjectActor
from ctrlflow.actors.project.state import Header, Part


class ProjectKind(PassiveKind):
    name = "project"
    header_type = Header
    part_type = Part
    project = staticmethod(facts.project)

    def create(self, id: str, uid: str) -> ProjectActor:
        return ProjectActor(id, Header(), (), self._limits)

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[Part]) -> ProjectActor:
        return ProjectActor(id, header, parts, self._limits)
