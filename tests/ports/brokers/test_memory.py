import asyncio
import subprocess
import sys

import pytest

from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.subject_tree import SubjectTree
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers.memory import Hub, MemoryBroker


class EagerClock:
    """Ends every wait whenever it moves, due or not, as a Clock may."""

    def __init__(self):
        self.time, self.moves = 5000, 0

    def now(self):
        return self.time

    async def wait(self, event, until):
        moves = self.moves
        while self.moves == moves and not event.is_set():
            await asyncio.sleep(0)

    async def advance(self, ms):
        self.time += ms
        self.moves += 1
        for _ in range(5):
            await asyncio.sleep(0)


async def test_all_its_time_comes_from_the_clock():
    clock = EagerClock()
    broker = MemoryBroker(Subjects(), Limits(), Hub(clock))
    await broker.create_streams()
    await broker.serve("hang", lambda *_: asyncio.Future())
    reader = broker.read_ingress(1)
    waiting = [asyncio.create_task(call) for call in (reader.fetch(1), broker.request("hang", b"", 1))]
    await clock.advance(0)
    await clock.advance(999)
    assert not any(task.done() for task in waiting)
    await clock.advance(1)
    assert waiting[0].result() == []
    with pytest.raises(BrokerUnavailable):
        waiting[1].result()
    for _ in range(2):
        await broker.submit("ctrlflow.signal.a", b"")
    assert [each.time_ns for each in await reader.fetch(2)] == [6_000_000_000, 6_000_000_001]
    await broker.close()


def test_removing_a_pattern_leaves_its_neighbours():
    tree = SubjectTree()
    for pattern in ("a", "a.b.c", "a.*.c", "a.>"):
        tree.add(pattern, pattern)
    tree.remove("a.b.c", "a.b.c")
    tree.remove("a", "a")
    assert (tree.match("a"), tree.match("a.b.c")) == ([], ["a.>", "a.*.c"])


def test_it_does_not_import_nats_py():
    code = "import sys, ctrlflow.ports.brokers.memory, ctrlflow.ports.brokers.access; print(*sys.modules)"
    assert "nats" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
