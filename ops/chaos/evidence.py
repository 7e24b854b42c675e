"""What the engine says happened: each run's history in the store, and its events on the broker."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

import msgspec
import nats
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig

from ctrlflow.definitions.facts import Fact
from ctrlflow.ops.chaos.rig import EVENTS_STREAM, Rig
from ctrlflow.ops.chaos.workload import FLOW
from ctrlflow.ports.store import Store

_PAGE = 1000
_SILENCE_S = 15

_read_fact = msgspec.json.Decoder(Fact).decode


class Evidence(msgspec.Struct):
    histories: dict[str, list[Fact]] = {}  # by the id of each run that started, child runs too
    dead_letters: list[str] = []
    published: set[str] = set()  # the ids of the Facts that the events stream has as the store does
    forged: set[str] = set()  # the ids of those that it has otherwise, or that the store lacks
    published_since: datetime | None = None  # if the stream has lost its beginning
    dropped_by_a_replica: int = 0  # published Facts that some node of the cluster does not have

    @property
    def orders(self) -> dict[str, list[Fact]]:
        return {id: told for id, told in self.histories.items() if told and told[0].data.get("flow") == FLOW}

    def is_owed(self, fact: Fact) -> bool:
        """Whether the events stream must still have it."""
        return self.published_since is None or datetime.fromisoformat(fact.time) > self.published_since


async def gather(store: Store, rig: Rig, wiped: bool) -> Evidence:
    evidence, before = Evidence(), None
    while rows := await store.list_actors("run", definition=None, status=None, before_uid=before, most=_PAGE):
        before = rows[-1].uid
        for row in rows:
            evidence.histories[row.id] = [_read_fact(each) for each in await store.history(row.uid, 0, _PAGE)]
    letters = await store.dead_letters(None, _PAGE, 0)
    evidence.dead_letters = [f"{letter.subject}: {letter.code}: {letter.reason}" for letter in letters]
    await _Replicas(evidence, wiped).read(rig)
    return evidence


class _Replicas:
    """Reads the events stream on every node, since they can differ. What any of them has was published."""

    def __init__(self, evidence: Evidence, wiped: bool) -> None:
        self._evidence = evidence
        self._wiped = wiped
        self._stored = {fact.id: fact for facts in evidence.histories.values() for fact in facts}
        self._awaited = {facts[-1].id for facts in evidence.histories.values() if facts}

    async def read(self, rig: Rig) -> None:
        evidence, stream = self._evidence, rig.connections[0].jetstream()
        by_node: dict[str | None, set[str]] = {}
        deadline = time.monotonic() + rig.plan.patience
        while self._stored and len(by_node) < len(rig.nodes) and time.monotonic() < deadline:
            with suppress(nats.errors.Error, TimeoutError):
                # The cluster puts a consumer on any node that it likes.
                config = ConsumerConfig(ack_policy=AckPolicy.NONE, mem_storage=True, num_replicas=1)
                reader = await stream.pull_subscribe("", None, EVENTS_STREAM, config)
                cluster = (await reader.consumer_info()).cluster
                if (node := cluster.leader if cluster else None) not in by_node:
                    by_node[node] = await self._read_one(reader)
                    deadline = time.monotonic() + rig.plan.patience
            await asyncio.sleep(0.05)
        evidence.published = (set().union(*by_node.values()) & self._stored.keys()) - evidence.forged
        dropped = {id for found in by_node.values() for id in evidence.published - found}
        evidence.dropped_by_a_replica = sum(evidence.is_owed(self._stored[id]) for id in dropped)

    async def _read_one(self, reader: JetStreamContext.PullSubscription) -> set[str]:
        evidence, pending, heard_at = self._evidence, True, time.monotonic()
        found: set[str] = set()
        while (pending or self._awaited) and time.monotonic() < heard_at + _SILENCE_S:
            messages = []
            with suppress(TimeoutError):
                messages = await reader.fetch(_PAGE, timeout=2)
            if not messages:
                continue
            if not found and (self._wiped or messages[0].metadata.sequence.stream > 1):
                since = messages[0].metadata.timestamp
                evidence.published_since = max(since, evidence.published_since or since)
                self._awaited = {id for id in self._awaited if evidence.is_owed(self._stored[id])}
            for message in messages:
                fact = _read_fact(message.data)
                found.add(fact.id)
                self._awaited.discard(fact.id)
                if self._stored.get(fact.id) != fact and fact.source == "/ctrlflow/run":
                    evidence.forged.add(fact.id)
            pending, heard_at = messages[-1].metadata.num_pending > 0, time.monotonic()
        return found
