"""Each occurrence fires once for each binding, with the effect that the binding then had. Chains stop."""

import re
from collections import Counter, defaultdict
from math import inf

from tests.simulation.virtual_time import START_MS, milliseconds, milliseconds_of

_LETTERS = {"missed": "m", "fired": "F", "failed": "x"}
_COUNTED_FROM = 4  # the depth from which a chain's firings are counted


class BindingAudit:
    def __init__(self, cluster, shop, name, retries):
        self._ledger, self._limits, self._shop, self._name = cluster.ledger, cluster.limits, shop, name
        self._versions = shop.versions[name]
        self._binding = self._versions[0].binding  # its versions differ only in their effects
        self._retries = [asked for asked in retries if asked.request["name"] == name]
        self._records, self._paused = [], set()
        paused = False
        for record in shop.records[name]:
            if "firing" in record.data:
                self._records.append(record)
                self._paused |= {record.fact["id"]} if paused else set()
            paused = {"paused": True, "resumed": False}.get(record.what, paused)

    def __iter__(self):
        return self._ticks() if self._binding.automation.schedule else self._occurrences()

    def _occurrences(self):
        heard = {_name_of(each.fact): each for each in self._ledger.facts if self._binding.hears(each.fact)}
        by_key, skipped = defaultdict(list), Counter()
        for record in self._records:
            cause = heard.get(_name_of(record.data["cause"]))
            if record.data["code"] == "superseded":  # a miss, which its retry hands on to its dedupe key
                earlier = by_key[self._binding.key(cause.fact)] if cause else ()
                if record.data["firing"] not in (e.data["firing"] for e in earlier if e.what == "missed"):
                    yield "firing-unfounded", f"{record} follows no miss"
            elif not cause or (record.what == "skipped") == self._binding.holds(cause.fact):
                yield "firing-unfounded", f"{record}, for {cause}"
            elif record.what == "skipped":
                skipped[_name_of(cause.fact)] += 1
                self._ledger.covered["condition-false"] += 1
            else:
                by_key[self._binding.key(cause.fact)].append(record)
                yield from self._effect(record, cause.fact, cause.at)
                yield from self._depth(record, cause.fact)
        keys = Counter()
        for name, each in heard.items():
            holds = self._binding.holds(each.fact)
            keys[self._binding.key(each.fact)] += holds
            # A binding is owed what is sent after its deploy has returned.
            sent = self._shop.published.get(name, (None, each.at))[1]
            answered = self._binding.key(each.fact) in by_key if holds else skipped[name]
            if sent > self._versions[0].confirmed and not answered:
                yield "firing-lost", f"{self._name} has no record of {each}"
            self._ledger.covered["a new binding fires"] += self._versions[0].asked > 0 and bool(answered)
        self._ledger.covered["a dedupe key is shared"] += any(times > 1 for times in keys.values())
        for records in by_key.values():
            yield from self._attempts(records)
        if self._name in ("sim.Loop", "sim.Twin"):
            yield from self._chain()

    def _attempts(self, records):
        """One occurrence's. Only a failure is followed by another attempt, and only if an operator asks."""
        attempts, covered = defaultdict(list), self._ledger.covered
        for record in records:
            attempts[record.data["attempt"]].append(record)
        story = " ".join("".join(_LETTERS[each.what] for each in attempt) for attempt in attempts.values())
        in_order = [record.data["attempt"] for record in records] == sorted(
            r.data["attempt"] for r in records
        )
        if not (in_order and re.fullmatch(r"(m+ )?(F?x )*(F )?", f"{story} ")):
            yield "fired-twice", f"{self._name} went {story}: {records}"
        frozen = [record.data["effect"] for record in records if record.data["effect"]]
        if any(effect != frozen[0] for effect in frozen):
            yield "effect-unfrozen", f"{self._name} had the effects {frozen}"
        for number, (first, *_) in attempts.items():
            asked = any(
                first.data["firing"] in each.request["firings"] and each.began < first.at
                for each in self._retries
            )
            paused = first.fact["id"] in self._paused
            if number > 1 and not asked:
                yield "fired-twice", f"nobody asked for {first}"
            if paused != (first.what == "missed") and not (asked and paused):
                yield "pause-ignored", f"{first}, while {'' if paused else 'not '}paused"
        covered.update({"a miss is made up for": "m F" in story, "an effect is refused": "Fx" in story})
        covered.update(
            {
                "a retry succeeds": story.endswith("x F"),
                "an effect is not worked out": not frozen and "x" in story,
            }
        )

    def _effect(self, record, fact, occurred):
        if record.what == "missed":
            return
        ends = [version.confirmed for version in self._versions[1:]] + [inf]
        allowed = []
        for version, end in zip(self._versions, ends, strict=True):
            if version.asked <= record.at and occurred <= end:
                automation = version.binding.automation
                try:
                    allowed.append(
                        {"then": automation.then} | version.binding.effect(fact, record.data["firing"])
                    )
                except KeyError:
                    allowed.append(None)
        if record.data["effect"] not in allowed:
            yield "effect-wrong", f"{record} should have one of {allowed}"
        elif record.what == "fired":
            self._ledger.covered[f"{record.data['effect']['then']} fires"] += 1
            self._ledger.covered["a redeployed binding fires"] += occurred > ends[0]

    def _depth(self, record, fact):
        most, stopped = self._limits.max_causal_depth, record.data["code"] == "chain-too-long"
        if record.what == "fired" and record.fact["depth"] > most:
            yield "chain-endless", record
        if stopped and fact["depth"] < (_COUNTED_FROM if self._shop.loop == "forked" else most):
            yield "chain-cut", record

    def _chain(self):
        """It is counted here, whatever depths the Facts claim."""
        depth, shape = self._limits.max_causal_depth, self._shop.loop
        # Each of two bindings begins a chain, and each fires so often deep in each chain.
        most = 2**_COUNTED_FROM - 1 + 2 * self._limits.max_chain_firings if shape == "forked" else depth
        found = Counter(record.data["code"] or record.what for record in self._records)
        if found["fired"] != most or not found["chain-too-long"]:
            yield "chain-endless" if found["fired"] > most else "chain-cut", f"{self._name}, {shape}: {found}"
        self._ledger.covered[f"a loop stops: {shape}"] += 1

    def _ticks(self):
        """The records must account for each tick from the deploy on, once and in order."""
        schedule, covered = self._binding.automation.schedule, self._ledger.covered
        due, passing_over, running = START_MS + schedule.every_ms, False, None
        for record in self._records:
            at, code = milliseconds_of(record.data["cause"]["time"]), record.data["code"]
            if at < due or (at - due) % schedule.every_ms or at > milliseconds(record.at):
                yield "tick-twice", f"{record}, when {due} was next"
            elif (at > due and not passing_over) or (code == "catch-up" and schedule.catch_up == "all"):
                yield "tick-lost", f"{record}, when {due} was next"
            if record.fact["id"] in self._paused:
                yield "pause-ignored", record
            due, passing_over = at + schedule.every_ms, code == "catch-up"
            if record.what == "fired":
                yield from self._effect(record, record.data["cause"], (at - START_MS) / 1000)
                if schedule.overlap == "skip" and running and self._ledger.endings[running].at > record.at:
                    yield "tick-overlaps", f"{record}, while {running} ran"
                running = record.data["firing"]
                covered["a tick is made up for"] += milliseconds(record.at) > due
            elif code == "catch-up" or (code == "overlap" and schedule.overlap == "skip" and running):
                covered[f"a tick is skipped: {code}"] += 1
            else:
                yield "tick-lost", record


def _name_of(fact):
    return fact["type"], fact["source"], fact["id"]
