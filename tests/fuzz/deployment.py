"""A deployment in memory and on a virtual clock, which runs no flow's code."""

import asyncio
from random import Random

import msgspec
import structlog

from ctrlflow.actors.effects.desk import Desks
from ctrlflow.actors.effects.outfit import Outfit
from ctrlflow.actors.host.ids import Ids
from ctrlflow.actors.host.membership import Timing
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.actors.host.worker import Worker
from ctrlflow.actors.kinds import all_kinds
from ctrlflow.actors.run.catalog import Catalog
from ctrlflow.actors.run.code import CodeCaller
from ctrlflow.actors.run.kind import RunKind
from ctrlflow.actors.run.runtime import Provisions
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Message
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.definitions.values import decode, encode
from ctrlflow.ops.api.courier import post_alone
from ctrlflow.ops.api.operations import Operations
from ctrlflow.ports.brokers.memory import Hub, MemoryBroker
from ctrlflow.ports.stores.sql_store import SqlStore
from tests.simulation.database import Disk
from tests.simulation.virtual_time import VirtualClock

LIMITS, SUBJECTS = Limits(), Subjects()
_WORK_S = 0.3


class Deployment:
    """It is its own Database, Courier and CodeRunner. Make it, and `wake` it, within a VirtualLoop."""

    def __init__(self):
        self._disk = Disk(self)
        self._saved = None
        self.read, self.write, self.holders = self._disk.read, self._disk.write, self._disk.holders

    def save(self):
        self._saved = self._disk.connection.serialize()
        self._changes = self._disk.connection.total_changes

    @property
    def changed(self):
        return self._disk.connection.total_changes != self._changes

    def wake(self):
        """With the store as it was saved, so that no input depends on those before it."""
        if self._saved and self.changed:
            self._disk.connection.deserialize(self._saved)
            self._changes = self._disk.connection.total_changes
        clock, self.errors = VirtualClock(), []
        self.now = clock.now
        broker = MemoryBroker(SUBJECTS, LIMITS, Hub(clock))
        ids = Ids(clock, Random(bool(self._saved)))
        self.around = Surroundings(SqlStore(self), broker, clock, ids, SUBJECTS, LIMITS)
        self.operations = Operations(self.around, self)

    def hear(self, logger, level, entry):
        """As structlog's only processor. The runtime survives its own mistakes, and logs them."""
        if level in ("error", "exception", "critical"):
            self.errors.append(structlog.processors.format_exc_info(logger, level, entry))
        raise structlog.DropEvent

    async def work(self):
        """Let a worker deal with all that is waiting, and leave."""
        around = self.around
        outfit = Outfit(Desks(around).open, lambda function: function)
        caller = CodeCaller(self, Provisions(), LIMITS, outfit)
        runs = RunKind(Catalog(around.store), caller, caller, around.clock, LIMITS)
        worker = Worker("worker", all_kinds(runs, outfit, around), Timing(grace_s=0), around)
        await around.broker.create_streams()
        asyncio.get_running_loop().call_later(_WORK_S, worker.stop)
        await worker.run()

    async def hold(self, worker):
        pass

    async def forget(self, worker):
        pass

    async def catch_up(self):
        pass

    async def attend(self, run):
        return False

    async def deliver(self, message):
        stored = encode(message)
        assert decode(encode(msgspec.json.decode(stored, type=Message))) == decode(stored)
        await post_alone(message, self.around)
        return False

    async def deliver_all(self, messages):
        for message in messages:
            await self.deliver(message)
        return False

    async def load(self, revision_id, revision, code):
        async def echo(runtime, input, config):
            return input

        return echo

    def describe(self, error):
        return repr(error)
