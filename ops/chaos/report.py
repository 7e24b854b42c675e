"""The verdict, with the counts that show how hard the engine was tried."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from ctrlflow.ops.chaos.evidence import Evidence
from ctrlflow.ops.chaos.judge import Violation
from ctrlflow.ops.chaos.ledger import Acknowledged, Entry, Executed, Ousted, Revived, Struck
from ctrlflow.ops.chaos.rig import Plan

_EXAMPLES = 5  # of each kind of violation


class Report(msgspec.Struct, rename="camel"):
    plan: Plan
    seconds: float
    runs_completed: int
    starts_lost: int  # a violation, unless the broker was wiped
    messages_acknowledged: int
    messages_repeated: int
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
    return Report(
        plan,
        round(seconds, 1),
        runs_completed=sum(history[-1].type == "ctrlflow.run.completed" for history in orders.values()),
        starts_lost=len({run for run, signal in messages if signal is None} - orders.keys()),
        messages_acknowledged=len(messages),
        messages_repeated=len(messages) - len(set(messages)),
        steps_executed=len(steps),
        steps_executed_again=len(steps) - len(set(steps)),
        workers_deposed=sum(isinstance(each, Ousted) and each.until is not None for each in entries),
        nodes_revived=sum(isinstance(each, Revived) for each in entries),
        events=sum(map(len, evidence.histories.values())),
        events_dropped_by_a_replica=evidence.dropped_by_a_replica,
        faults=dict(sorted(Counter(fault.kind for fault in faults).items())),
        fewest_runs_in_flight=min((fault.in_flight for fault in faults), default=0),
        violations=dict(kinds),
        examples=[
            each._asdict() for kind in kinds for each in [v for v in violations if v.kind == kind][:_EXAMPLES]
        ],
    )
