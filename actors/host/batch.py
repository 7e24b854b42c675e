"""One group commit in the making: what to store, and what to send once it is stored."""

from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from ctrlflow.actors.host.resident import Resident
from ctrlflow.actors.host.snapshots import HEADER, SnapshotWriter
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import Fact, timestamp
from ctrlflow.definitions.faults import LONGEST_MESSAGE, shortened
from ctrlflow.definitions.messages import Correlate, Message, Receipt, partition_of
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.definitions.values import Value, encode
from ctrlflow.ports.store import NO_FAMILY, Changes, DeadLetter, MessageRow, Summary

log = structlog.get_logger()

# The row has the whole message, so a mailbox subject need not carry a large one.
_MAILBOX_BYTES = 16 * 1024


def message_row(message: Message) -> MessageRow:
    return MessageRow(
        message.id,
        partition_of(message.to),
        message.kind,
        message.to,
        message.family,
        encode(message),
        message.signal_at,
    )


def mailbox_notice(row: MessageRow, subjects: Subjects) -> tuple[str, bytes]:
    small = len(row.message) <= _MAILBOX_BYTES
    data = row.message if small else encode({"id": row.id, "kind": row.kind, "to": row.recipient})
    return subjects.mailbox(row.partition, row.kind, row.recipient), data


class Batch:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._snapshots = SnapshotWriter()
        self.changes = Changes()
        self.arrivals: list[Message] = []  # from no actor: delivered in this commit, or else posted by it
        self.notices: list[tuple[str, bytes]] = []  # subject and data, published at most once
        self.events: list[tuple[str, bytes]] = []
        self.pressing = False  # it tells of an end or a wait, which somebody may be waiting to hear of

    def post(self, message: Message) -> None:
        row = message_row(message)
        self.changes.posted.append(row)
        self.notices.append(mailbox_notice(row, self._around.subjects))

    def accept(self, message: Message) -> None:
        if message.receipt_to:
            self.notices.append((message.receipt_to, encode(Receipt(message.id))))

    def reject(self, message: Message, error: CtrlflowError) -> None:
        subjects, partition = self._around.subjects, partition_of(message.to)
        if message.kind == "run" or isinstance(message.body, Correlate):
            subject = subjects.outside(message.body.verb, message.to)
        else:
            subject = subjects.mailbox(partition, message.kind, message.to)
        self.bury(message.id, subject, encode(message.body), error, partition)
        if message.receipt_to:
            self.notices.append((message.receipt_to, encode(Receipt(message.id, error.code, error.message))))

    def bury(self, id: str, subject: str, body: bytes, error: CtrlflowError, partition: int) -> None:
        """Make a dead letter, and announce it among the Facts of a partition that this worker holds."""
        now = self._around.clock.now()
        subject, reason = (shortened(text, LONGEST_MESSAGE) for text in (subject, error.message))
        log.warning("Message rejected", subject=subject, code=error.code, cause=reason, dead_letter=id)
        self.changes.dead_letters.append(DeadLetter(id, now, subject, body, error.code, reason))
        data = {"subject": subject, "code": error.code, "message": reason}
        fact = Fact(
            "1.0", f"{id}-1", "/ctrlflow/message", "ctrlflow.message.rejected", id, timestamp(now), 1, 0, data
        )
        event = encode(fact)
        self.changes.facts.append((partition, id, 1, event))
        self.pressing = True
        self.events.append((self._around.subjects.events("message", id) + "rejected", event))

    def record(self, resident: Resident, summary: Summary | None, runner: int | None, now: int) -> None:
        """Add all that the actor has decided in this turn."""
        turn, changes, uid = resident.actor.turn, self.changes, resident.uid
        if turn.messages or turn.rejections:
            self._record_messages(resident, summary, now)
        if summary is None:
            if resident.stored:
                changes.erased.append((uid,))
            resident.summary = None
            return
        if turn.facts:
            self._record_facts(resident, now)
            self.pressing |= not summary.busy
        if summary != resident.summary or runner != resident.runner:
            changes.actors.append(resident.row(summary, runner))
            resident.stored, resident.summary, resident.runner = True, summary, runner
        snapshots = self._snapshots
        changes.parts.append(
            (uid, HEADER, snapshots.encode((resident.seq, resident.cause, resident.actor.header)))
        )
        for key, part in turn.parts.items():
            if part is None:
                changes.dropped.append((uid, key))
            else:
                changes.parts.append((uid, key, snapshots.encode(part)))
        if snapshots.large or turn.values:
            self._record_values(uid, [*snapshots.large, *turn.values])
            snapshots.large.clear()

    def _record_facts(self, resident: Resident, now: int) -> None:
        uid, kind, origin, time = resident.uid, resident.kind.name, resident.actor.origin, timestamp(now)
        for what, data in resident.actor.turn.facts:
            resident.seq = seq = resident.seq + 1
            event = encode(
                Fact(
                    "1.0",
                    f"{uid}-{seq}",
                    f"/ctrlflow/{kind}",
                    f"ctrlflow.{kind}.{what}",
                    resident.id,
                    time,
                    seq,
                    origin.depth,
                    data,
                    resident.cause,
                    origin.traceparent,
                )
            )
            self.changes.facts.append((resident.partition, uid, seq, event))
            self.events.append((resident.events_subject + what, event))

    def _record_messages(self, resident: Resident, summary: Summary | None, now: int) -> None:
        actor, new_id = resident.actor, self._around.ids.new
        family = summary.family if summary else resident.id if resident.kind.name == "run" else NO_FAMILY
        origin = replace(actor.origin, depth=actor.origin.depth + 1)
        for kind, to, body in actor.turn.messages:
            self.post(Message(new_id(), kind, to, now, body, family, origin, resident.cause))
        for body, error in actor.turn.rejections:
            self.reject(Message(new_id(), resident.kind.name, resident.id, now, body, family), error)

    def _record_values(self, uid: str, values: Iterable[Value]) -> None:
        for value in values:
            if not value.stored:
                value.stored = True
                self.changes.values[value.digest] = value.json
                self.changes.holdings.append((uid, value.digest))
