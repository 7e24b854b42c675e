"""Holds the engine's record against the ledger.

A step is committed under the nonce that later steps, its Fact or the output saw, and they must all have seen
the same. Any other execution is a repeat, unless its worker was killed or deposed before the committed one
began, and had not joined again when it began itself. That excuses a step cut off by a crash, and one that a
worker began on waking, before it learnt that it was deposed. It excuses nothing else, not even a drain.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctrlflow.definitions.facts import Fact
from ctrlflow.ops.chaos import reviews
from ctrlflow.ops.chaos.evidence import Evidence, is_lost_race
from ctrlflow.ops.chaos.ledger import Acknowledged, Entry, Executed, Ousted, Trail
from ctrlflow.ops.chaos.reviews import Problems
from ctrlflow.ops.chaos.workload import FOLLOWERS, SIGNALS, is_declined_once, is_review, payload


class Violation(NamedTuple):
    kind: str
    run: str
    detail: str


def judge(entries: Sequence[Entry], evidence: Evidence, wiped: bool = False) -> list[Violation]:
    """A `wiped` broker may lose a start that we had not committed, and its signals are sent again."""
    executed: dict[str, list[Executed]] = defaultdict(list)
    acknowledged: dict[str, list[Acknowledged]] = defaultdict(list)
    ousted: dict[str, list[Ousted]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry, Executed) and not is_review(entry.run):
            executed[entry.run].append(entry)
        elif isinstance(entry, Acknowledged):
            acknowledged[entry.run].append(entry)
        elif isinstance(entry, Ousted):
            ousted[entry.worker].append(entry)
    found, orders = list(_events(evidence)), evidence.orders
    for run in sorted(executed.keys() | acknowledged.keys() | orders.keys()):
        if history := orders.get(run):
            problems = [
                *_signals(run, history, acknowledged[run], wiped),
                *_steps(executed[run], history, ousted),
                *_output(run, history, executed[run]),
            ]
            found += [Violation(kind, run, detail) for kind, detail in problems]
        elif executed[run]:
            found.append(Violation("run-lost", run, "its steps ran, and the store does not have it"))
        elif not wiped and (starts := [ack.sequence for ack in acknowledged[run] if ack.signal is None]):
            found.append(Violation("message-lost", run, f"its start was acknowledged at {starts}"))
    for run, review in sorted(reviews.collect(entries, evidence).items()):
        history = [fact for each in (*review.runs, *review.filings) for fact in each]
        problems = [*reviews.problems(review, wiped), *_steps(review.executed, history, ousted)]
        found += [Violation(kind, run, detail) for kind, detail in problems]
    return found + list(_leftovers(evidence))


def _leftovers(evidence: Evidence) -> Iterator[Violation]:
    for place, fact in evidence.listed:
        yield Violation("task-left", fact.subject, f"{fact.data['taskId']} is still listed under {place}")
    for letter in evidence.dead_letters:
        if not is_lost_race(letter):
            yield Violation("message-rejected", "", f"{letter.subject}: {letter.code}: {letter.reason}")


def _events(evidence: Evidence) -> Iterator[Violation]:
    for run, history in evidence.numbered:
        if (numbers := [fact.seq for fact in history]) != list(range(1, max(len(history), 1) + 1)):
            yield Violation("event-gap", run, f"its history is numbered {numbers}")
        if missing := [f.seq for f in history if f.id not in evidence.published and evidence.is_owed(f)]:
            yield Violation("event-gap", run, f"the events stream lacks {missing}")
    for run, history in evidence.histories.items():
        if history and history[-1].type not in _ENDINGS:
            yield Violation("run-stuck", run, f"its last event is {history[-1].type} {history[-1].data}")
    for id in sorted(evidence.forged):
        yield Violation("event-uncommitted", "", f"the events stream has {id}, and the store has not that")


_ENDINGS = ("ctrlflow.run.completed", "ctrlflow.run.failed", "ctrlflow.run.cancelled")


def _signals(run: str, history: Sequence[Fact], acks: Sequence[Acknowledged], wiped: bool) -> Problems:
    sent = [payload(run, signal) for signal in range(SIGNALS)]
    if history[-1].type == "ctrlflow.run.completed":
        applied = history[-1].data["output"]["approvals"]
        if twice := [each for each, times in Counter(applied).items() if times > 1]:
            yield "signal-applied-twice", f"{twice[0]} is among {applied} more than once"
        elif (sorted(applied) if wiped else applied) != sent:
            yield "wrong-output", f"the signals {sent} were applied as {applied}"
        return
    waits = Counter(fact.type for fact in history if fact.data.get("signalKind"))
    taken, owed = waits["ctrlflow.run.wait.closed"], {ack.signal for ack in acks} - {None}
    if waits["ctrlflow.run.wait.opened"] > taken and len(owed) > taken:
        where = [(ack.signal, ack.sequence) for ack in acks if ack.signal is not None]
        yield "message-lost", f"it waits after {taken} signals; acknowledged (signal, sequence): {where}"


def _steps(
    executed: Sequence[Executed], history: Sequence[Fact], ousted: dict[str, list[Ousted]]
) -> Problems:
    trails: list[Trail] = [each.saw for each in executed]
    trails += [fact.data["output"]["trail"] for fact in history if "trail" in fact.data.get("output", ())]
    by_step: dict[str, list[Executed]] = defaultdict(list)
    for each in executed:
        by_step[each.step].append(each)
    if "heads" in by_step and "tails" in by_step:
        yield "step-repeated", "the decision was made twice: both branches ran"
    for step, executions in by_step.items():
        if len({each.key for each in executions}) > 1:
            yield "key-changed", f"{step} ran under more than one idempotency key"
        nonces = {trail[step] for trail in trails if step in trail}
        if len(nonces) > 1:
            yield "step-repeated", f"{step} was committed as each of {sorted(nonces)}"
            continue
        if step in FOLLOWERS:
            settled = min((each.at for each in executed if each.step in FOLLOWERS[step]), default=math.inf)
        else:
            settled = next((each.at for each in executions if each.nonce in nonces), math.inf)
        others = [
            each
            for each in sorted(executions, key=lambda each: each.at)
            if each.nonce not in nonces and not _is_excused(each, settled, ousted[each.worker])
        ]
        if not nonces and others and others[0].at < settled:
            del others[0]  # it may be the committed one, or still be under way
        for each in others:
            when = "after" if each.at > settled else "before"
            yield (
                "step-repeated",
                f"{step} also ran as {each.nonce} on {each.worker}, {when} the one committed",
            )


def _is_excused(execution: Executed, settled: float, oustings: Sequence[Ousted]) -> bool:
    return any(each.after < settled and execution.at < (each.until or math.inf) for each in oustings)


def _output(run: str, history: Sequence[Fact], executed: Sequence[Executed]) -> Problems:
    last = history[-1]
    if last.type == "ctrlflow.run.completed":
        output, ran = last.data["output"], {each.step for each in executed}
        steps = {"open", "heads" if "heads" in ran else "tails", "charge", "pack", "close"}
        if output["id"] != run or output["trail"].keys() != steps:
            yield "wrong-output", f"it is {output}"
        elif made_up := set(output["trail"].items()) - {(each.step, each.nonce) for each in executed}:
            yield "wrong-output", f"no execution returned {sorted(made_up)}"
        elif "toss" not in ran or ("declined" in ran) != is_declined_once(run):
            yield "wrong-output", f"the code that ran is {sorted(ran)}"
    elif last.type in _ENDINGS:
        yield "wrong-output", f"it ended as {last.type} {last.data}"
