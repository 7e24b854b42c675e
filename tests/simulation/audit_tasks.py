"""Plays what people asked through the model, and holds the Facts, the answers and the run against it."""

from collections import Counter, defaultdict
from math import inf

from tests.simulation.task_flows import GROUP, STRANGER, unwrapped
from tests.simulation.task_model import CLOSES, HELD, Round
from tests.simulation.virtual_time import milliseconds, milliseconds_of

_FACT_OF = {
    **{"complete": "completed", "refuse": "refused", "forward": "forwarded", "abandon": "abandoned"},
    **{"delegate": "delegated", "reactivate": "reactivated", "reassign": "reassigned"},
}


class SpaceAudit:
    def __init__(self, ledger, run, children, asked):
        self._ledger, self._run, self._children = ledger, run, children
        self._copies = defaultdict(list)  # of each request, by its mark
        for each in asked:
            self._copies[each.request["comment"]].append(each)
        self._rounds = {}  # by the path of their step
        self._timelines = defaultdict(list)  # by task: since when it has had each state
        self._applied = {}  # by mark: when
        self._told = {}  # by path and task: its latest Fact
        self._alarms = Counter()
        self._members = [each for each in ledger.facts if each.fact["source"] == "/ctrlflow/group"]

    def __iter__(self):
        for committed in self._ledger.facts:
            if committed.fact["source"] == "/ctrlflow/task" and committed.fact["subject"] == self._run:
                yield from self._on_fact(committed)
        for path in self._rounds:
            yield from self._agrees_with_the_model(path)
        yield from self._agrees_with_the_run()
        for mark, copies in self._copies.items():
            yield from self._answers(mark, copies)

    def _on_fact(self, committed):
        task, path, covered = committed.data, committed.data["path"], self._ledger.covered
        round = self._rounds.get(path) or self._open(task)
        covered[f"task is {committed.what}"] += 1
        if task["decision"]:
            yield from self._agrees_with_the_model(path)
            yield from self._on_operation(round, committed)
        elif task.get("reason") == "withdrawn":
            round.abandon(round.child)
            round.closed_at = committed.at
        elif committed.what in ("overdue", "reminder"):
            yield from self._on_alarm(round.states[task["taskId"]], committed)
        self._told[path, task["taskId"]] = task
        for id, state in round.states.items():
            self._timelines[id].append((committed.at, state))

    def _open(self, task):
        """What the round begins with is taken from the run, and not from the task space."""
        child, path = self._children[task["group"] or task["taskId"]], task["path"]
        [prepared] = self._events(path.partition("/")[0] + "/prepare")
        payload = prepared.data["output"]
        if "/arm1/" in path and "escalation" in task["payload"]:
            payload = payload | {"escalation": task["payload"]["escalation"]}
        number = 1 + sum(round.child is child for round in self._rounds.values())
        deadline = task["deadline"] and milliseconds_of(task["deadline"])
        self._rounds[path] = Round.opened(child, number, deadline, payload)
        modes = [getattr(member, "mode", None) for member in getattr(child, "members", ())]
        self._ledger.covered.update({"rework": number > 1, "nested groups": any(modes)})
        self._ledger.covered["escalation"] += "escalation" in payload
        return self._rounds[path]

    def _on_operation(self, round, committed):
        id, decision = committed.data["taskId"], committed.data["decision"]
        mark, state = decision["comment"], round.states[id]
        first = self._copies[mark][0]
        operation, request = first.verb.removeprefix("task."), first.request
        asked = {"taskId": request["taskId"], "operation": operation, "operator": request["as"]}
        asked |= {"comment": mark, "data": request.get("data"), "at": committed.fact["time"]}
        if decision != asked or committed.what != _FACT_OF[operation] or id != request["taskId"]:
            yield "operation-invented", f"{committed}, for {first}"
        if mark in self._applied:
            yield "operation-twice", f"{first} is {committed} too"
        self._applied[mark] = committed.at
        objections = [
            state.objection(operation, request, accounts, milliseconds(first.began))
            for accounts in self._accounts(request["as"], first.began, committed.at)
        ]
        if all(objections):
            yield objections[0], f"{first} was taken in {state}"
        self._ledger.covered["a delegate decides"] += bool(state.delegate) and operation in CLOSES
        round.states[id] = state.after(operation, request.get("to"))
        if operation in CLOSES:
            round.decisions.append(asked)
        if status := round.advance(round.child):
            round.status, round.closed_at = status, committed.at
            self._ledger.covered[f"{getattr(round.child, 'mode', 'a lone task')} is {status}"] += 1

    def _on_alarm(self, state, committed):
        task, what = committed.data, committed.what
        self._alarms[key := (what, task["path"], task["taskId"])] += 1
        period = state.task.due_ms if what == "overdue" else state.task.remind_every_ms
        elapsed = milliseconds(committed.at) - milliseconds_of(task["activatedAt"])
        most = min(elapsed // (period or inf), 1 if what == "overdue" else inf)
        if state.status not in HELD or task["holder"] != state.holder or self._alarms[key] > most:
            yield "alarm-wrong", f"{committed} is number {self._alarms[key]}, after {elapsed} ms, in {state}"

    def _agrees_with_the_model(self, path):
        for id, state in self._rounds[path].states.items():
            told = self._told.get((path, id), {})
            said = [told.get(name) for name in ("round", "status", "ownerAccount", "holder")]
            if said != [state.round, state.status, state.owner, state.holder]:
                yield "task-wrong", f"{self._run} has {told}, and should have {state}"

    def _agrees_with_the_run(self):
        run, ledger = self._run, self._ledger
        waits = [e for e in ledger.histories[run] if e.what == "wait.closed" and e.data["kind"] == "task"]
        # A decision reaches the run in its own commit. A cancelled wait may be cleared away in a later one.
        theirs = {wait.data["path"]: wait.data["reason"] == "decided" and wait.at for wait in waits}
        ours = {path: bool(round.status) and round.closed_at for path, round in self._rounds.items()}
        for wait in waits:
            round = self._rounds.get(wait.data["path"])
            if not round or round.closed_at > wait.at:
                yield "task-outlives-wait", f"{run} {wait}, and {round}"
        if theirs != ours:
            yield "outcome-differs", f"{run} closed its waits as {theirs}, and its tasks as {ours}"
        for turn in sorted({path.partition("/")[0] for path in self._rounds}):
            rounds = [round for path, round in self._rounds.items() if path.startswith(turn)]
            outputs = [round.output for round in rounds if round.status]
            noted = [
                unwrapped(each.input) for each in ledger.diary.executions.get(f"{run}#0/{turn}/note", ())
            ]
            if any([input] * ("outcome" in input) != outputs for input in noted):
                yield "outcome-differs", f"{run} went on with {noted}, and its tasks gave {outputs}"
            if not noted and ledger.endings[run].what != "cancelled":
                yield "outcome-differs", f"{run} noted nothing of {turn}: {ledger.endings[run]}"
        for path, round in self._rounds.items():
            if not round.status:
                by = "a Timeout" if "/patience/" in path else "a Race" if "/race/" in path else "a cancel"
                ledger.covered[f"withdrawn by {by}"] += 1

    def _answers(self, mark, copies):
        applied = self._applied.get(mark)
        if applied is None and any(copy.accepted for copy in copies):
            yield "operation-lost", f"{copies} is no Fact"
        if applied is not None and all(copy.refusal for copy in copies):
            yield "refused-yet-applied", f"{copies} is a Fact"
        for copy in copies:
            if applied is not None and applied < copy.began:
                self._ledger.covered["an operation is repeated"] += 1
                if copy.refusal:
                    yield "refusal-wrong", f"{copy} repeats one that was taken"
            elif copy.refusal:
                yield from self._refusal(copy)

    def _refusal(self, asked):
        """It must have been wrong at some time between the question and the answer."""
        request, covered = asked.request, self._ledger.covered
        objections = [
            state.objection(asked.verb.removeprefix("task."), request, accounts, milliseconds(asked.ended))
            for state in _between(self._timelines[request["taskId"]], asked.began, asked.ended)
            for accounts in self._accounts(request["as"], asked.began, asked.ended)
        ]
        to_nobody = request.get("to") == GROUP and not any(each.at < asked.began for each in self._members)
        if not (any(objections) or (to_nobody and asked.refusal == "invalid-account")):
            yield "refusal-wrong", f"{asked} was in order"
        covered[asked.refusal] += 1
        covered["a stranger is refused"] += request["as"] == STRANGER
        covered["a decision loses a race"] += not objections[0] and objections[-1] == "decision-twice"
        covered["a decision is too late"] += "decision-late" in objections

    def _accounts(self, who, since, until):
        """Each set of them that this person had in that time."""
        changes = [(each.at, each.what == "added") for each in self._members if each.data["user"] == who]
        return [{who, GROUP} if is_in else {who} for is_in in _between([(0, False), *changes], since, until)]

    def _events(self, path):
        return self._ledger.diary.events[f"{self._run}#0/{path}"]


def _between(timeline, since, until):
    ends = [at for at, _ in timeline[1:]] + [inf]
    return [value for (at, value), end in zip(timeline, ends, strict=True) if at <= until and end >= since]
