"""Each firing that stands had its effect once, and nothing has the look of an effect without one."""

import json
from collections import Counter, defaultdict

import msgspec

from ctrlflow.actors.claim.state import Kept, Part


def audit_effects(cluster, shop, letters, reviews):
    """`letters` are the signals among the dead letters. No binding started the `reviews`."""
    ledger, standing = cluster.ledger, defaultdict(list)
    for records in shop.records.values():
        latest = {record.data["firing"]: record for record in records if "firing" in record.data}
        for record in latest.values():
            if record.what == "fired":
                standing[record.data["effect"]["then"]].append(record)
    yield from _starts(ledger, standing["StartFlow"], reviews)
    yield from _emitted(ledger, standing["EmitFact"])
    yield from _cancels(ledger, standing["Cancel"], reviews)
    yield from _signals(cluster, standing["Signal"], letters)


def _compare(what, fired, found):
    fired, found = (Counter(json.dumps(each, sort_keys=True) for each in all) for all in (fired, found))
    if lost := fired - found:
        yield "effect-lost", f"{what} {[*lost]} were fired, and did not come about"
    if extra := found - fired:
        yield "effect-unfired", f"{what} {[*extra]} came about more often than they were fired"


def _starts(ledger, records, reviews):
    effects = [(record.data["firing"], record.data["effect"]) for record in records]
    fired = [(firing, effect["run"], effect["flow"], effect.get("input", {})) for firing, effect in effects]
    started = [(run, history[0].data) for run, history in ledger.histories.items() if run not in reviews]
    found = [(data.get("firing"), run, data["flow"], data["input"]) for run, data in started]
    return _compare("the starts", fired, found)


def _emitted(ledger, records):
    source = "/ctrlflow/automation/"
    fired = [
        (each.data["binding"], each.data["effect"]["type"], each.data["effect"]["data"], each.fact["depth"])
        for each in records
    ]
    found = [
        (fact["source"].removeprefix(source).replace("%2E", "."), fact["type"], fact["data"], fact["depth"])
        for fact, _ in ledger.facts
        if fact["source"].startswith(source)
    ]
    return _compare("the Facts", fired, found)


def _cancels(ledger, records, reviews):
    cancelled = [run for run, end in ledger.endings.items() if end.what == "cancelled" and run not in reviews]
    return _compare("the cancellations", sorted({each.data["effect"]["run"] for each in records}), cancelled)


def _signals(cluster, records, letters):
    """Each closed a wait, or is kept, or is a dead letter. Its payload is its own."""
    ledger = cluster.ledger
    parts = cluster.disk.rows(
        "SELECT data FROM parts JOIN actors USING (uid) WHERE kind = 'claim' AND key != ''"
    )
    kept = [part.signal for (data,) in parts if isinstance(part := _read_part(data), Kept)]
    unused = [json.loads(body) for body in (*kept, *letters)]
    closed = [
        (address, event.data)
        for address, events in ledger.diary.events.items()
        for event in events
        if event.what == "wait.closed" and event.data["reason"] == "signal"
    ]
    effects = [record.data["effect"] for record in records]
    fates = [*unused, *(wait for _, wait in closed)]
    yield from _compare(
        "the signals", *([(s["signalKind"], s["signalKey"]) for s in all] for all in (effects, fates))
    )
    # A run that is cancelled may never note what it took.
    notes = [ledger.diary.executions.get(address.removesuffix("wait") + "note") for address, _ in closed]
    seen = [signal["payload"] for signal in unused] + [noted[0].input for noted in notes if noted]
    payloads = _compare("the payloads", [effect["payload"] for effect in effects], seen)
    yield from (breach for breach in payloads if breach[0] != "effect-lost")


_read_part = msgspec.msgpack.Decoder(Part).decode
