"""The verdict, with the counts that show how hard the engine was tried."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from ctrlflow.ops.chaos.evidence import Evidence, is_lost_race
from ctrlflow.ops.chaos.judge import Violation
from ctrlflow.ops.chaos.ledger import (
    ACCEPTED,
    Acknowledged,
    Announced,
    Entry,
    Executed,
    Ousted,
    Revived,
    Struck,
    Told,
)
from ctrlflow.ops.chaos.rig import Plan
from ctrlflow.ops.chaos.workload import OPENING_RULE, REVIEW_FLOW

_EXAMPLES = 5  # of each kind of violation


class Report(msgspec.Struct, rename="camel"):
    plan: Plan
    seconds: float
    runs_completed: int
    starts_lost: int  # a violation, unless the broker was wiped
    messages_acknowledged: int
    messages_repeated: int
    facts_acknowledged: int
    reviews: int  # the runs that those started
    redeploys: int
    firings: int
    tasks_decided: int
    tasks_timed_out: int
    decisions_refused: int
    races_lost_in_the_mailbox: int  # of those: so close that the task was still open when they were sent
    steps_executed: int
    steps_executed_again: int
    workers_deposed: int
    nodes_revived: int
    events: int
    events_dropped_by_a_replica: int  # the broker's loss, after it had acknowledged them
    faults: dict[str, int]
    fewest_runs_in_flight: int
    violations: dict[str, int]
    examples: list[dict[str, str]]
    not_done: dict[str, str] = {}  # by kind of fault: why not
    kept: str | None = None  # the folder with the ledger and the logs
    verdict: str = ""

    def render(self) -> str:
        plan, fewest = self.plan, self.fewest_runs_in_flight
        lines = [
            f"{self.verdict} in {self.seconds:.0f} s: {plan.store}, nodes {plan.nodes}, seed {plan.seed}",
            f"runs: {self.runs_completed:,} of {plan.runs:,} completed; starts lost: {self.starts_lost:,}",
            f"messages acknowledged: {self.messages_acknowledged:,}; repeats: {self.messages_repeated:,}",
            f"Facts acknowledged: {self.facts_acknowledged:,}, for {self.reviews:,} of the runs; "
            f"firings: {self.firings:,}; redeploys: {self.redeploys:,}",
            f"tasks decided: {self.tasks_decided:,}; timed out: {self.tasks_timed_out:,}; decisions refused: "
            f"{self.decisions_refused:,}, of which in the mailbox: {self.races_lost_in_the_mailbox:,}",
            f"steps executed: {self.steps_executed:,}; executed again: {self.steps_executed_again:,}",
            f"events: {self.events:,}; missing from a NATS replica: {self.events_dropped_by_a_replica:,}",
            f"workers deposed: {self.workers_deposed}; lagging NATS nodes restarted: {self.nodes_revived}",
            f"faults: {sum(self.faults.values())} of {plan.faults}; fewest runs in flight at one: {fewest}",
            *(f"  {kind}: {times}" for kind, times in self.faults.items()),
            *(f"  {kind}: NOT DONE, as {why}" for kind, why in self.not_done.items()),
            f"violations: {sum(self.violations.values()):,}",
            *(f"  {kind}: {times:,}" for kind, times in self.violations.items()),
            *(f"{each['kind']} {each['run']}: {each['detail']}" for each in self.examples),
        ]
        return "\n".join([*lines, f"The ledger and the logs are in {self.kept}"] if self.kept else lines)


def summarise(
    plan: Plan, entries: Sequence[Entry], evidence: Evidence, violations: Sequence[Violation], seconds: float
) -> Report:
    messages = [(each.run, each.signal) for each in entries if isinstance(each, Acknowledged)]
    steps = [(each.run, each.step) for each in entries if isinstance(each, Executed)]
    faults = [each for each in entries if isinstance(each, Struck)]
    kinds, orders = Counter(violation.kind for violation in violations), evidence.orders
    reviews = evidence.of_flow(REVIEW_FLOW)
    types = Counter(fact.type for facts in evidence.spaces.values() for fact in facts)
    deploys = sum(
        fact.type == "ctrlflow.automation.deployed" for fact in evidence.bindings.get(OPENING_RULE, [])
    )
    return Report(
        plan,
        round(seconds, 1),
        runs_completed=sum(
            history[-1].type == "ctrlflow.run.completed" for history in (orders | reviews).values()
        ),
        starts_lost=len({run for run, signal in messages if signal is None} - orders.keys()),
        messages_acknowledged=len(messages),
        messages_repeated=len(messages) - len(set(messages)),
        facts_acknowledged=sum(isinstance(each, Announced) for each in entries),
        reviews=len(reviews),
        redeploys=max(deploys - 1, 0),
        firings=len(evidence.firings),
        tasks_decided=types["ctrlflow.task.completed"] + types["ctrlflow.task.refused"],
        tasks_timed_out=types["ctrlflow.task.abandoned"],
        decisions_refused=sum(isinstance(each, Told) and each.answer != ACCEPTED for each in entries),
        races_lost_in_the_mailbox=sum(map(is_lost_race, evidence.dead_letters)),
        steps_executed=len(steps),
        steps_executed_again=len(steps) - len(set(steps)),
        workers_deposed=sum(isinstance(each, Ousted) and each.until is not None for each in entries),
        nodes_revived=sum(isinstance(each, Revived) for each in entries),
        events=sum(len(facts) for _, facts in evidence.numbered),
        events_dropped_by_a_replica=evidence.dropped_by_a_replica,
        faults=dict(sorted(Counter(fault.kind for fault in faults).items())),
        fewest_runs_in_flight=min((fault.in_flight for fault in faults), default=0),
        violations=dict(kinds),
        examples=[
            each._asdict() for kind in kinds for each in [v for v in violations if v.kind == kind][:_EXAMPLES]
        ],
    )
