"""What the engine says happened: each run's history in the store, and its events on the broker."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

import msgspec
import nats

from ctrlflow.definitions.facts import Fact
from ctrlflow.ops.chaos.rig import EVENTS_STREAM, Rig
from ctrlflow.ops.chaos.workload import FLOW
from ctrlflow.ports.store import Store

_PAGE = 1000
_SILENCE_S = 15.0

_read_fact = msgspec.json.Decoder(Fact).decode


class Evidence(msgspec.Struct):
    histories: dict[str, list[Fact]] = {}  # by the id of each run that started, child runs too
    dead_letters: list[str] = []
    published: set[str] = set()  # the ids of the Facts that the events stream has as the store does
    forged: list[str] = []  # the ids of those that it has otherwise, or that the store lacks
    published_since: datetime | None = None  # if the stream has lost its beginning

    @property
    def orders(self) -> dict[str, list[Fact]]:
        return {
            id: facts for id, facts in self.histories.items() if facts and facts[0].data.get("flow") == FLOW
        }


async def gather(store: Store, rig: Rig, wiped: bool) -> Evidence:
    evidence, before = Evidence(), None
    while rows := await store.list_actors("run", definition=None, status=None, before_uid=before, most=_PAGE):
        before = rows[-1].uid
        for row in rows:
            evidence.histories[row.id] = [_read_fact(each) for each in await store.history(row.uid, 0, _PAGE)]
    letters = await store.dead_letters(None, _PAGE, 0)
    evidence.dead_letters = [f"{letter.subject}: {letter.code}: {letter.reason}" for letter in letters]
    await _read_events(rig, evidence, wiped)
    return evidence


async def _read_events(rig: Rig, evidence: Evidence, wiped: bool) -> None:
    stored = {fact.id: fact for facts in evidence.histories.values() for fact in facts}
    last = {facts[-1].id for facts in evidence.histories.values() if facts}
    sequence, heard_at = 0, time.monotonic()
    while last and time.monotonic() < heard_at + _SILENCE_S:
        with suppress(nats.errors.Error, TimeoutError):
            config = nats.js.api.ConsumerConfig(
                deliver_policy=nats.js.api.DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=sequence + 1,
                ack_policy=nats.js.api.AckPolicy.NONE,
                mem_storage=True,
                num_replicas=1,
            )
            events = await rig.connections[0].jetstream().pull_subscribe("", None, EVENTS_STREAM, config)
            pending = True
            while last or pending:
                for message in await events.fetch(_PAGE, timeout=2):
                    fact, about = _read_fact(message.data), message.metadata
                    if not sequence and (wiped or about.sequence.stream > 1):
                        evidence.published_since = about.timestamp
                        last = {id for id in last if is_owed(stored[id], evidence)}
                    sequence, pending, heard_at = (
                        about.sequence.stream,
                        about.num_pending > 0,
                        time.monotonic(),
                    )
                    last.discard(fact.id)
                    if stored.get(fact.id) == fact:
                        evidence.published.add(fact.id)
                    elif fact.source == "/ctrlflow/run":
                        evidence.forged.append(fact.id)
        await asyncio.sleep(0.1)


def is_owed(fact: Fact, evidence: Evidence) -> bool:
    """Whether the events stream must still have it."""
    return evidence.published_since is None or datetime.fromisoformat(fact.time) > evidence.published_since
