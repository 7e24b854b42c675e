"""What the parts of a worker have in common."""

import msgspec

from ctrlflow.actors.host.ids import Ids
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ports.broker import Broker
from ctrlflow.ports.clock import Clock
from ctrlflow.ports.store import Store


class Surroundings(msgspec.Struct, frozen=True):
    store: Store
    broker: Broker
    clock: Clock
    ids: Ids
    subjects: Subjects
    limits: Limits
