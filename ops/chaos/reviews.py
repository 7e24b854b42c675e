"""The judge's part on reviews: their Facts, firings and runs, and who decided their tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from ctrlflow.definitions.facts import Fact
from ctrlflow.ops.chaos.evidence import Evidence
from ctrlflow.ops.chaos.ledger import ACCEPTED, Announced, Entry, Executed, Told
from ctrlflow.ops.chaos.workload import (
    CONCLUDED,
    FILING_FLOW,
    FILING_RULE,
    LOST_RACE,
    OPENING_RULE,
    PEOPLE,
    REQUESTED,
    REVIEW_FLOW,
    is_review,
)

Problems = Iterator[tuple[str, str]]

_CLOSINGS = ("ctrlflow.task.completed", "ctrlflow.task.refused", "ctrlflow.task.abandoned")


class Review(msgspec.Struct):
    """All that is known of one occurrence."""

    announced: list[Announced] = []
    executed: list[Executed] = []
    told: list[Told] = []
    stored: dict[str, list[str]] = {}  # by type: the ids of its Facts
    firings: list[Fact] = []
    runs: list[list[Fact]] = []  # the histories of those that it started, which should be one
    filings: list[list[Fact]] = []  # likewise
    tasks: list[Fact] = []


def collect(entries: Sequence[Entry], evidence: Evidence) -> dict[str, Review]:
    reviews: dict[str, Review] = defaultdict(Review)
    for entry in entries:
        if isinstance(entry, Announced):
            reviews[entry.run].announced.append(entry)
        elif isinstance(entry, Told):
            reviews[entry.run].told.append(entry)
        elif isinstance(entry, Executed) and is_review(entry.run):
            reviews[entry.run].executed.append(entry)
    about: dict[str, str] = {}  # by Fact
    for type, id, name in evidence.occurrences:
        reviews[name].stored.setdefault(type, []).append(id)
        about[id] = name
    for fact in evidence.firings:
        cause = fact.data["cause"]["id"]
        reviews[about.get(cause, cause)].firings.append(fact)
    for run, history in evidence.of_flow(REVIEW_FLOW).items():
        review = reviews[history[0].data["input"]["id"]]
        review.runs.append(history)
        review.tasks += evidence.spaces.get(run, [])
    for history in evidence.of_flow(FILING_FLOW).values():
        reviews[history[0].data["input"]["id"]].filings.append(history)
    return reviews


def problems(review: Review, wiped: bool) -> Problems:
    yield from _facts(review, wiped)
    yield from _firings(review, OPENING_RULE, REQUESTED, review.runs)
    yield from _firings(review, FILING_RULE, CONCLUDED, review.filings)
    if review.executed and not review.runs:
        yield "run-lost", "its steps ran, and the store does not have it"
    elif len(review.runs) == 1:
        for task in ("calm", "hurried"):
            yield from _decision(review, task)
        yield from _outcome(review, review.runs[0][-1])


def _facts(review: Review, wiped: bool) -> Problems:
    stored = Counter(review.stored.get(REQUESTED, []))
    if twice := [id for id, times in stored.items() if times > 1]:
        yield "fact-repeated", f"{twice} were stored more than once"
    lost = [(each.fact, each.sequence) for each in review.announced if each.fact not in stored]
    if lost and not (wiped and stored):  # after a wipe, one of them is sent again
        yield "message-lost", f"these Facts were acknowledged, and not stored (id, sequence): {lost}"
    emitted = review.stored.get(CONCLUDED, [])
    concluded = sum(history[-1].type == "ctrlflow.run.completed" for history in review.runs)
    if len(emitted) != concluded:
        kind = "fact-repeated" if len(emitted) > concluded else "message-lost"
        yield kind, f"{concluded} committed steps emitted {CONCLUDED}, and the store has {emitted}"


def _firings(review: Review, binding: str, type: str, runs: Sequence[Sequence[Fact]]) -> Problems:
    firings = [fact.data for fact in review.firings if fact.subject == binding]
    owed = int(type in review.stored)
    started = [history[0].subject for history in runs]
    if amiss := [each for each in firings if each["status"] != "fired"]:
        yield "firing-lost", f"{binding} recorded {amiss[0]}"
    elif max(len(firings), len(runs)) > owed:
        yield "fired-twice", f"{binding} owed {owed} firing, made {len(firings)}, and started {started}"
    elif len(firings) < owed or started != [each["effect"]["run"] for each in firings]:
        yield "firing-lost", f"{binding} owed {owed} firing, made {len(firings)}, and started {started}"


def _closings(review: Review, task: str) -> list[Fact]:
    return [fact for fact in review.tasks if fact.data["taskId"] == task and fact.type in _CLOSINGS]


def _maker(closing: Fact) -> str | None:
    decision = closing.data["decision"]
    return str(decision["operator"]) if decision else None


def _decision(review: Review, task: str) -> Problems:
    closings, told = _closings(review, task), [each for each in review.told if each.task == task]
    winners = [each.who for each in told if each.answer == ACCEPTED]
    makers = [who for fact in closings if (who := _maker(fact))]
    if len(closings) > 1 or len(winners) > 1:
        types = [fact.type for fact in closings]
        yield "decided-twice", f"{task} has {types}, and {winners} were told that they had decided it"
    elif odd := [each for each in told if each.answer not in (ACCEPTED, LOST_RACE)]:
        yield "decision-misreported", f"{odd[0].who} was told of {task}: {odd[0].answer}: {odd[0].message}"
    elif winners != makers and (winners or not any(_may_be_overtaken(each, makers) for each in told)):
        yield "decision-misreported", f"{task} was decided by {makers}, and {winners} were told so"


def _may_be_overtaken(told: Told, makers: Sequence[str]) -> bool:
    """A request that came in time may still wait for its commit when its repeat is told that it is late."""
    return told.who in makers and told.tries > 1 and "ran out of time" in told.message


def _outcome(review: Review, last: Fact) -> Problems:
    if last.type != "ctrlflow.run.completed":
        if last.type in ("ctrlflow.run.failed", "ctrlflow.run.cancelled"):
            yield "wrong-output", f"it ended as {last.type} {last.data}"
        return
    output, ran = last.data["output"], {each.step for each in review.executed}
    for task in ("calm", "hurried"):
        closing = next(iter(_closings(review, task)), None)
        who, heard = closing and _maker(closing), output["heard"].get(task)
        took = {f"note-{task}", *(["lapse"] if task == "hurried" else [])} & ran
        if who:
            agree = heard == [PEOPLE[who].outcome, who] and took == {f"note-{task}"}
        else:
            agree = closing is not None and heard is None and took == {"lapse"}
        if not agree:
            stands = f"{closing.type} by {who}" if closing else "not closed"
            yield "task-disagrees", f"{task} is {stands}; its run heard {heard} and ran {sorted(took)}"
    if made_up := set(output["trail"].items()) - {(each.step, each.nonce) for each in review.executed}:
        yield "wrong-output", f"no execution returned {sorted(made_up)}"
    for filing in review.filings:
        if filing[0].data["input"] != output or filing[-1].type == "ctrlflow.run.failed":
            yield "wrong-output", f"{output} was filed as {filing[0].data['input']}: {filing[-1].type}"
