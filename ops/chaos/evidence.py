"""What the engine says happened: the Facts and lists in the store, and the events on the broker."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec
import nats
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig

from ctrlflow.actors.task.facts import ALL_HELD, INBOX
from ctrlflow.definitions.facts import Fact, read_envelope
from ctrlflow.ops.chaos.rig import EVENTS_STREAM, Rig
from ctrlflow.ops.chaos.workload import (
    CONCLUDED,
    FILING_RULE,
    FLOW,
    LOST_RACE,
    OPENING_RULE,
    PEOPLE,
    REQUESTED,
    REVIEW_FLOW,
    REVIEWERS,
)
from ctrlflow.ports.store import DeadLetter, Store

_PAGE = 1000
_SILENCE_S = 15
_NUMBERED = ("/ctrlflow/run", "/ctrlflow/task", "/ctrlflow/automation")

_read_fact = msgspec.json.Decoder(Fact).decode


class Occurrence(NamedTuple):
    """A stored Fact that is not the runtime's own."""

    type: str
    id: str
    review: str


class Evidence(msgspec.Struct):
    histories: dict[str, list[Fact]] = {}  # by the id of each run that started, child runs too
    spaces: dict[str, list[Fact]] = {}  # by the id of their run
    bindings: dict[str, list[Fact]] = {}
    occurrences: list[Occurrence] = []
    listed: list[tuple[str, Fact]] = []  # the tasks that are still in an inbox, and whose it is
    dead_letters: list[DeadLetter] = []
    published: set[str] = set()  # the ids of the Facts that the events stream has as the store does
    forged: set[str] = set()  # the ids of those that it has otherwise, or that the store lacks
    published_since: datetime | None = None  # if the stream has lost its beginning
    dropped_by_a_replica: int = 0  # published Facts that some node of the cluster does not have

    @property
    def orders(self) -> dict[str, list[Fact]]:
        return self.of_flow(FLOW)

    @property
    def firings(self) -> list[Fact]:
        return [fact for facts in self.bindings.values() for fact in facts if "firing" in fact.data]

    @property
    def numbered(self) -> list[tuple[str, list[Fact]]]:
        """The history of each run, task space and binding."""
        return [*self.histories.items(), *self.spaces.items(), *self.bindings.items()]

    def of_flow(self, flow: str) -> dict[str, list[Fact]]:
        return {id: told for id, told in self.histories.items() if told and told[0].data.get("flow") == flow}

    def is_owed(self, fact: Fact) -> bool:
        """Whether the events stream must still have it."""
        return self.published_since is None or datetime.fromisoformat(fact.time) > self.published_since


def is_lost_race(letter: DeadLetter) -> bool:
    """A decision that was still open to its maker when it was sent, and was not when it arrived."""
    return letter.code == LOST_RACE and ".task." in letter.subject


async def gather(store: Store, rig: Rig, wiped: bool) -> Evidence:
    evidence, before = Evidence(), None
    while rows := await store.list_actors("run", definition=None, status=None, before_uid=before, most=_PAGE):
        before = rows[-1].uid
        for row in rows:
            evidence.histories[row.id] = [_read_fact(each) for each in await store.history(row.uid, 0, _PAGE)]
    for run in evidence.of_flow(REVIEW_FLOW):
        if events := await _history(store, "task", run):
            evidence.spaces[run] = [_read_fact(each) for each in events]
    for name in (OPENING_RULE, FILING_RULE):
        evidence.bindings[name] = [_read_fact(each) for each in await _history(store, "automation", name)]
    for type in (REQUESTED, CONCLUDED):
        facts = map(msgspec.json.decode, await _history(store, "fact", type))
        evidence.occurrences += [Occurrence(type, fact["id"], fact["data"]["id"]) for fact in facts]
    for projection, place in [*((INBOX, account) for account in (REVIEWERS, *PEOPLE)), (ALL_HELD, ALL_HELD)]:
        listed = await store.listed(projection, place, None, _PAGE)
        evidence.listed += [(place, _read_fact(event)) for _, event in listed]
    letters = evidence.dead_letters
    while page := await store.dead_letters(letters[-1].id if letters else None, _PAGE, 0):
        letters += page
    await _Replicas(evidence, wiped).read(rig)
    return evidence


async def _history(store: Store, kind: str, id: str) -> list[bytes]:
    row = await store.find((kind, id))
    return await store.history(row.uid, 0, await store.last_seq(row.uid)) if row else []


class _Replicas:
    """Reads the events stream on every node, since they can differ. What any of them has was published."""

    def __init__(self, evidence: Evidence, wiped: bool) -> None:
        self._evidence = evidence
        self._wiped = wiped
        self._stored = {fact.id: fact for _, facts in evidence.numbered for fact in facts}
        self._awaited = {facts[-1].id for _, facts in evidence.numbered if facts}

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
        found, first = set[str](), True
        while (pending or self._awaited) and time.monotonic() < heard_at + _SILENCE_S:
            messages = []
            with suppress(TimeoutError):
                messages = await reader.fetch(_PAGE, timeout=2)
            if not messages:
                continue
            if first and (self._wiped or messages[0].metadata.sequence.stream > 1):
                since = messages[0].metadata.timestamp
                evidence.published_since = max(since, evidence.published_since or since)
                self._awaited = {id for id in self._awaited if evidence.is_owed(self._stored[id])}
            for message in messages:
                if read_envelope(message.data).source not in _NUMBERED:
                    continue
                fact = _read_fact(message.data)
                found.add(fact.id)
                self._awaited.discard(fact.id)
                if self._stored.get(fact.id) != fact:
                    evidence.forged.add(fact.id)
            pending, heard_at, first = messages[-1].metadata.num_pending > 0, time.monotonic(), False
        return found
