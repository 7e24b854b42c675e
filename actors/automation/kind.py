"""Bindings as the host sees them."""

from collections.abc import Sequence

from ctrlflow.actors.automation import firings
from ctrlflow.actors.automation.actor import BindingActor
from ctrlflow.actors.automation.dossier import Dossier
from ctrlflow.actors.automation.state import Header
from ctrlflow.actors.host.passive import PassiveKind
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message
from ctrlflow.ports.store import Store


class BindingKind(PassiveKind):
    name = "automation"
    header_type = Header
    part_type = None
    project = staticmethod(firings.project)

    def __init__(self, store: Store, limits: Limits) -> None:
        super().__init__(limits)
        self._dossier = Dossier(store, limits)

    async def prepare(self, messages: Sequence[Message]) -> None:
        if messages:
            await self._dossier.read(messages)

    def create(self, id: str, uid: str) -> BindingActor:
        return BindingActor(id, Header(), self._dossier, self._limits)

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[object]) -> BindingActor:
        return BindingActor(id, header, self._dossier, self._limits)
