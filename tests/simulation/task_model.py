"""The rules of tasks and groups, written from the documentation. It shares no code with the task space."""

from dataclasses import dataclass, field, replace
from math import inf

from ctrlflow.definitions import plan

HELD = ("Active", "Delegated")
OPEN = ("NotStarted", *HELD)
CLOSES = {"complete": "Done", "refuse": "Refused", "forward": "Forwarded", "abandon": "Abandoned"}
OUTCOMES = {"Done": "approved", "Refused": "refused", "Forwarded": "forwarded", "Abandoned": "abandoned"}


@dataclass(frozen=True)
class State:
    task: plan.Task
    round: int
    deadline: int | None
    barred: tuple
    owner: str
    status: str = "NotStarted"
    delegate: str | None = None

    @property
    def holder(self):
        return self.delegate or self.owner

    def objection(self, operation, request, accounts, at):
        """The rule that it would break to take this request. `accounts` are those of whoever makes it."""
        who, to, data = request["as"], request.get("to"), request.get("data") or {}
        if self.status not in OPEN or request["round"] not in (None, self.round):
            return "decision-twice"
        if self.deadline is not None and at > self.deadline:
            return "decision-late"
        if who and operation != "reassign":
            entitled = {self.holder, self.owner} if operation in ("abandon", "reactivate") else {self.holder}
            if who in self.barred or not entitled & accounts:
                return "not-entitled"
            if self.task.operations and operation not in (*self.task.operations, "reactivate"):
                return "operation-illegal"
        legal_in = {"delegate": ("Active",), "reactivate": ("Delegated",), "abandon": OPEN, "reassign": OPEN}
        unfit = operation == "complete" and self.task.form and not isinstance(data.get("amount"), int)
        pointless = to == self.owner and not self.delegate
        if self.status not in legal_in.get(operation, HELD) or to in self.barred or pointless or unfit:
            return "operation-illegal"
        return None

    def after(self, operation, to):
        if operation in CLOSES:
            return replace(self, status=CLOSES[operation])
        if operation == "delegate":
            return replace(self, status="Delegated", delegate=to)
        status = "Active" if self.status in HELD else self.status
        return replace(self, status=status, delegate=None, owner=to or self.owner)


@dataclass
class Round:
    child: plan.Task | plan.TaskGroup
    payload: dict
    states: dict  # by task
    decisions: list = field(default_factory=list)
    status: str | None = None  # once it is decided
    closed_at: float = inf

    @classmethod
    def opened(cls, child, number, deadline, payload):
        def read(given):
            return payload[given.steps[0]] if isinstance(given, plan.InputRef) else given

        states = {
            task.id: State(task, number, deadline, tuple(map(read, task.exclude)), read(task.owner))
            for task in child.tasks()
        }
        round = cls(child, payload, states)
        round.advance(child)
        return round

    def advance(self, member):
        """Gives it its turn. Returns its status if it is decided."""
        if isinstance(member, plan.Task):
            state = self.states[member.id]
            if state.status == "NotStarted":
                self.states[member.id] = replace(state, status="Active")
            return None if state.status in OPEN else state.status
        settles, otherwise = ("Done", "Refused") if member.mode == "ANY" else ("Refused", "Done")
        undecided = False
        for inner in member.members:
            status = self.advance(inner) if member.mode != "SEQUENTIAL" or not undecided else self._of(inner)
            undecided |= status is None
            if status and ("Done" if status in ("Done", "Forwarded") else "Refused") == settles:
                self.abandon(member)
                return settles
        return None if undecided else otherwise

    def _of(self, member):
        """Its status before its turn, which an operator can decide by abandoning tasks."""
        trial = replace(self, states=dict(self.states))
        status = trial.advance(member)
        self.states |= {id: state for id, state in trial.states.items() if state.status == "Abandoned"}
        return status

    def abandon(self, member):
        for task in member.tasks():
            if self.states[task.id].status in OPEN:
                self.states[task.id] = replace(self.states[task.id], status="Abandoned")

    @property
    def output(self):
        return {
            "taskId": self.child.id,
            "status": self.status,
            "outcome": OUTCOMES[self.status],
            "payload": self.payload,
            "decisions": self.decisions,
        }
