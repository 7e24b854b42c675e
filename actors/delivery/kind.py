"""Channels' actors as the host sees them, and the list that is made of their Facts."""

from collections.abc import Sequence

import msgspec

from ctrlflow.actors.delivery.actor import ChannelActor
from ctrlflow.actors.delivery.state import Delivery, Header
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Deliver, Message
from ctrlflow.ports.channel import Channels, Sent
from ctrlflow.ports.store import Entry

DELIVERIES = "delivery"  # under its status, by the time of its latest Fact


class _Data(msgspec.Struct):
    id: str
    status: str


class _Listed(msgspec.Struct):
    time: str
    data: _Data


def project(event: bytes) -> Sequence[Entry]:
    fact = msgspec.json.decode(event, type=_Listed)
    return (Entry(DELIVERIES, fact.data.id, fact.data.status, f"{fact.time}{fact.data.id}"),)


class DeliveryKind:
    name = "delivery"
    accompanies = None
    project = staticmethod(project)
    header_type = Header
    part_type = Delivery

    def __init__(self, channels: Channels | None, limits: Limits) -> None:
        self._channels = channels
        self._known = channels.by_name if channels else {}
        self._limits = limits

    async def prepare(self, messages: Sequence[Message]) -> None:
        pass

    def create(self, id: str, uid: str) -> ChannelActor:
        return self._actor(id, Header(), ())

    async def restore(self, id: str, uid: str, header: Header, parts: Sequence[Delivery]) -> ChannelActor:
        return self._actor(id, header, parts)

    async def perform(self, command: tuple[str, Deliver]) -> Sent:
        name, parcel = command
        assert self._channels
        return await self._channels.send(name, parcel.title, parcel.body)

    def _actor(self, name: str, header: Header, parts: Sequence[Delivery]) -> ChannelActor:
        policy = self._known[name].on_unknown if name in self._known else None
        return ChannelActor(name, header, parts, policy, self._limits)
