"""Each correlated signal was applied once, to its claim, or is kept, or is a dead letter."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec

from ctrlflow.actors.claim.state import Kept, Part
from ctrlflow.definitions.facts import timestamp
from tests.simulation.ledger import marks_in
from tests.simulation.senders import CONTESTED
from tests.simulation.virtual_time import milliseconds


class Wait(NamedTuple):
    opened: object
    closed: object
    took: str | None  # the mark of its signal, if a step noted that


def audit_claims(cluster, sent, letters, direct):
    """`direct` has the keys of the signals that were sent straight to a run."""
    ledger, keep_ms = cluster.ledger, cluster.limits.max_unclaimed_signal_ms
    parts = cluster.disk.rows(
        "SELECT data FROM parts JOIN actors USING (uid) WHERE kind = 'claim' AND key != ''"
    )
    kept = [part.signal for (data,) in parts if isinstance(part := _read_part(data), Kept)]
    waits, signals = _waits_by_key(ledger.diary), defaultdict(list)
    for signal in sent:
        signals[signal.body["signalKey"]].append(signal)
    for key in {**waits, **signals}:
        if key in direct:
            continue
        still, buried = (
            [body for body in all if json.loads(body)["signalKey"] == key] for all in (kept, letters)
        )
        ledger.covered.update({"signal is kept": len(still), "signal is a dead letter": len(buried)})
        yield from _one_fate_each(ledger, key, waits[key], signals[key], still, buried, keep_ms)
        if key == CONTESTED:
            yield from _conflicts(ledger, waits[key])
            yield from _deadlines(ledger, waits[key], signals[key], keep_ms)


_read_part = msgspec.msgpack.Decoder(Part).decode


def _waits_by_key(diary):
    waits = defaultdict(list)
    for address, events in diary.events.items():
        if events[0].data.get("correlate"):
            noted = diary.executions.get(address.partition("/claim/")[0] + "/claim/note")
            took = noted and noted[0].input["reply"]
            waits[events[0].data["signalKey"]].append(Wait(events[0], events[-1], took))
    return waits


def _one_fate_each(ledger, key, waits, signals, kept, buried, keep_ms):
    answered = [wait for wait in waits if wait.closed.data["reason"] == "signal"]
    names = {signal.mark: signal.body["id"] or signal.mark for signal in signals}
    if key == CONTESTED:
        marks = Counter([wait.took for wait in answered] + marks_in(*kept, *buried))
        if twice := [mark for mark, times in marks.items() if times > 1]:
            yield "signal-twice", f"{twice} to {key} each met more than one fate"
        if strange := marks.keys() - names.keys():
            yield "signal-astray", f"{strange} were never sent to {key}"
            return
        used = [names[mark] for mark in [wait.took for wait in answered] + marks_in(*kept)]
    else:  # one id and at most one wait, and the reference has checked what that was given
        used = [key] * (len(answered) + len(kept))
    fates = {*used, *(json.loads(body).get("id") or marks_in(body)[0] for body in buried)}
    if lost := [signal for signal in signals if not (signal.wiped or names[signal.mark] in fates)]:
        yield "message-lost", f"{lost} to the claim on {key}"
    for name, times in Counter(used).items():
        copies = [signal.at for signal in signals if names[signal.mark] == name]
        # An id is remembered for as long as a signal is kept.
        if times > 1 and ledger.now_ms() < copies[0] + keep_ms:
            yield "signal-twice", f"{name} to {key} was applied or is kept {times} times"
        ledger.covered["signal is doubled"] += len(copies) > 1
    early = [wait for wait in answered if signals and signals[0].at < milliseconds(wait.opened.at)]
    ledger.covered.update({"signal is early": len(early), "signal is claimed": len(answered)})


def _conflicts(ledger, waits):
    for wait in waits:
        if wait.closed.data["reason"] == "refused":
            ledger.covered["claim-conflict"] += 1
            if not _came_second(wait, waits):
                yield "claim-refused", f"{wait.opened} was refused, and no other claim was open"


def _came_second(wait, waits):
    return any(other.opened.at <= wait.opened.at <= other.closed.at for other in waits if other is not wait)


def _deadlines(ledger, waits, signals, keep_ms):
    by_mark = {signal.mark: signal for signal in signals}
    takers = {by_mark[w.took].body["id"] or w.took: w for w in waits if w.took in by_mark}
    for wait in waits:
        deadline = wait.opened.data["deadline"]
        if deadline and wait.took in by_mark and timestamp(by_mark[wait.took].at) > deadline:
            yield "deadline", f"{by_mark[wait.took]} came after {deadline}, and {wait.opened} took it"
        if wait.closed.data["reason"] != "deadline" or _came_second(wait, waits):
            continue  # its refusal may have come after its deadline
        ledger.covered["claim times out"] += 1
        for signal in signals:
            taker = takers.get(signal.body["id"] or signal.mark)
            expires = _first_copy(signal, signals, keep_ms).at + keep_ms
            in_time = timestamp(signal.at) <= deadline and milliseconds(wait.opened.at) < expires
            if in_time and not signal.wiped and not (taker and taker.opened.at <= wait.opened.at):
                yield "claim-deadline", f"{signal} came at {timestamp(signal.at)}, and {wait.closed}"


def _first_copy(signal, signals, keep_ms):
    """A double is ignored, and so does not make the first last longer."""
    id = signal.body["id"]
    copies = (copy for copy in signals if id and copy.body["id"] == id and copy.at >= signal.at - keep_ms)
    return next(copies, signal)
