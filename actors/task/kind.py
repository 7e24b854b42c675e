"""Task spaces as the host sees them."""

from collections.abc import Sequence, Set

from ctrlflow.actors.group.membership import accounts_of
from ctrlflow.actors.host.passive import PassiveKind
from ctrlflow.actors.task import facts
from ctrlflow.actors.task.actor import SpaceActor
from ctrlflow.actors.task.state import Header, Part
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message, Operate
from ctrlflow.ports.store import Store


class SpaceKind(PassiveKind):
    name = "task"
    accompanies = "run"
    header_type = Header
    part_type = Part
    project = staticmethod(facts.project)

    def __init__(self, store: Store, limits: Limits) -> None:
        super().__init__(limits)
        self._store = store
        self._accounts: dict[str, Set[str]] = {}  # of the operators of the messages in hand

    async def prepare(self, messages: Sequence[Message]) -> None:
        self._accounts.clear()
        for message in messages:
            if (
                isinstance(body := message.body, Operate)
                and body.operator
                and body.operator not in self._accounts
            ):
                self._accounts[body.operator] = set(await accounts_of(body.operator, self._store))

    def create(self, id: str, uid: str) -> SpaceActor:
        return SpaceActor(id, Header(), (), self._accounts, self._limits)

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[Part]) -> SpaceActor:
        return SpaceActor(id, header, parts, self._accounts, self._limits)
