"""The task space as an actor: it opens rounds, takes people's operations, and tells its run the outcome."""

from collections.abc import Mapping, Sequence, Set
from operator import attrgetter

from msgspec.structs import replace

from ctrlflow.actors.effects.sites import digest
from ctrlflow.actors.host.actor import Reaction
from ctrlflow.actors.host.passive import PassiveActor
from ctrlflow.actors.task import groups
from ctrlflow.actors.task.asides import BYTES_PER_TASK, Activate, Decided, Withdraw
from ctrlflow.actors.task.facts import task_data
from ctrlflow.actors.task.rules import check_operation
from ctrlflow.actors.task.state import Decision, Header, Part, Round, Standing
from ctrlflow.definitions.capabilities import LONGEST_NOTICE, LONGEST_TITLE, Notice
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import NULL, Message, Notify, Operate, Origin, Tick
from ctrlflow.definitions.plan import Task
from ctrlflow.definitions.task_operations import DECISIONS, HELD, OPEN, OPERATIONS, OUTCOMES
from ctrlflow.definitions.values import Value, encode, too_large
from ctrlflow.ports.store import Summary

_REACHING = ("activated", "reactivated", "delegated", "reassigned")  # by which a task comes to someone


class SpaceActor(PassiveActor):
    def __init__(
        self,
        run: str,
        header: Header,
        parts: Sequence[Part],
        accounts: Mapping[str, Set[str]],
        limits: Limits,
    ) -> None:
        """`accounts` has those of each operator in the mail: their own, and their groups'."""
        super().__init__()
        self.header = header
        self._run = run
        self._accounts = accounts
        self._limits = limits
        self._standings = {part.id: part for part in parts if isinstance(part, Standing)}
        self._rounds: dict[str, Round] = {}  # by child
        self._tasks: dict[str, tuple[Task, Round]] = {}
        for round in sorted((part for part in parts if isinstance(part, Round)), key=attrgetter("opened")):
            self._index(round)

    def hear(self, aside: object, origin: Origin, now: int) -> None:
        if isinstance(aside, Activate):
            self.origin = origin
            self._open(aside, now)
        elif isinstance(aside, Withdraw):
            for round in self._rounds.values():
                if round.wait == aside.wait:
                    self.origin = origin
                    self._abandon(round.child.tasks(), "withdrawn")
                    self._close(round, now)

    def receive(self, message: Message, now: int) -> None:
        if isinstance(message.body, Operate):
            self._operate(message.body, message, now)
        elif isinstance(message.body, Tick):
            self._remind(message.body.reached)

    def summary(self) -> Summary | None:
        header = self.header
        if not self._rounds:
            return None
        if all(round.wait is None for round in self._rounds.values()):
            return Summary("completed", header.family, False, None, ended_at=header.closed_at)
        alarms = [at for id, (_, round) in self._tasks.items() for at in _alarms(self._standings[id], round)]
        return Summary("open", header.family, False, min(alarms, default=None))

    def round_of(self, task: str) -> int | None:
        return self._tasks[task][1].number if task in self._tasks else None

    def _open(self, activate: Activate, now: int) -> None:
        header, child = self.header, activate.child
        header.flow, header.family, header.numbered = activate.flow, activate.family, header.numbered + 1
        # By its tasks, which a Restart may have moved here from another group.
        number = 1 + max(self.round_of(task.id) or 0 for task in child.tasks())
        round = Round(
            child,
            number,
            header.numbered,
            now,
            activate.path,
            self.origin,
            activate.payload,
            activate.deadline,
            activate.wait,
        )
        self.turn.parts[round.key] = round
        self._index(round)
        for task in child.tasks():
            terms = activate.terms[task.id]
            self._standings[task.id] = Standing(task.id, terms, terms.owner)
        self._advance(round, now)
        for task in child.tasks():
            if self._standings[task.id].status == "NotStarted":
                self._tell("queued", task.id)

    def _operate(self, operate: Operate, message: Message, now: int) -> None:
        if operate.task not in self._tasks:
            raise self._not_found(operate.task)
        (task, round), standing = self._tasks[operate.task], self._standings[operate.task]
        check_operation(
            operate, message.at, self._accounts.get(operate.operator or "", set()), task, standing, round
        )
        if operate.operation in DECISIONS:
            self._check_room(operate, round)
        self._remind(message.at)  # what fell due before it comes before it, though its tick is late
        # A person begins a new chain of causes, within the run's trace.
        self.origin = replace(round.origin, depth=0, chain=None)
        transition, previous = OPERATIONS[operate.operation], standing.holder
        data = Value(bytes(operate.data))
        decision = Decision(
            task.id, operate.operation, operate.operator, operate.comment, data, timestamp(now)
        )
        if operate.operation in DECISIONS:
            self.header.numbered += 1
            standing.decision, standing.decided = decision, self.header.numbered
        else:
            standing.delegate = operate.to if operate.operation == "delegate" else None
        if operate.operation == "reassign":
            standing.owner = operate.to
        standing.status = transition.to or ("Active" if standing.status in HELD else standing.status)
        moved = {} if operate.operation in DECISIONS else {"previousHolder": previous}
        self._tell(transition.fact, task.id, decision=decision.shown(), **moved)
        self._advance(round, now)

    def _check_room(self, operate: Operate, round: Round) -> None:
        """A decision that was accepted must not fail the run."""
        tasks = round.child.tasks()
        earlier = [decision for task in tasks if (decision := self._standings[task.id].decision)]
        size = (
            len(round.payload.json)
            + BYTES_PER_TASK * len(tasks)
            + len(operate.data)
            + len(encode(operate.comment))
        )
        size += sum(len(decision.data.json) + len(encode(decision.comment)) for decision in earlier)
        if size > self._limits.max_value_bytes and (operate.comment or operate.data != NULL):
            raise too_large(f"With this decision, the output of {round.path}", size, self._limits)

    def _advance(self, round: Round, now: int) -> None:
        child, standings = round.child, self._standings
        self._abandon(list(groups.left_open(child, standings)), "group-decided")
        for task in list(groups.turns(child, standings)):
            if (standing := standings[task.id]).status == "NotStarted":
                standing.status, standing.activated_at = "Active", now
                standing.remind_at = standing.terms.remind_every_ms and now + standing.terms.remind_every_ms
                self._tell("activated", task.id)
        if (status := groups.status_of(child, standings)) not in OPEN:
            assert round.wait is not None
            decided = sorted((standings[task.id] for task in child.tasks()), key=attrgetter("decided"))
            output: dict[str, object] = {
                "taskId": child.id,
                "status": status,
                "outcome": OUTCOMES[status],
                "payload": round.payload.raw,
                "decisions": [standing.decision.shown() for standing in decided if standing.decision],
            }
            self.turn.asides.append(Decided(round.wait, output))
            self._close(round, now)

    def _abandon(self, tasks: Sequence[Task], reason: str) -> None:
        for task in tasks:
            if (standing := self._standings[task.id]).status in OPEN:
                standing.status = "Abandoned"
                self._tell("abandoned", task.id, reason=reason)

    def _close(self, round: Round, now: int) -> None:
        round.wait, round.payload, self.header.closed_at = None, Value(b"null"), now
        self.turn.parts[round.key] = round

    def _remind(self, reached: int) -> None:
        """Once, however many periods an outage has taken."""
        for id, (_, round) in self._tasks.items():
            standing = self._standings[id]
            if rung := [at for at in _alarms(standing, round) if at <= reached]:
                self.origin = round.origin
                if standing.due_at in rung and not standing.overdue:
                    standing.overdue = True
                    self._tell("overdue", id)
                at, every = standing.remind_at, standing.terms.remind_every_ms
                if at and every and at in rung:
                    standing.remind_at = reached + every - (reached - at) % every
                    self._tell("reminder", id)

    def _tell(self, what: str, id: str, **more: object) -> None:
        (task, round), standing = self._tasks[id], self._standings[id]
        self.turn.parts[standing.key] = standing
        data = task_data(self._run, self.header.flow, task, standing, round)
        if what in _REACHING and standing.status in HELD and standing.holder:
            self._notify(task, standing, standing.holder)
        data |= self.turn.show("payload", round.payload) | {"decision": None, **more}
        self.turn.reactions.append(Reaction(self.origin, fact=(what, data)))

    def _notify(self, task: Task, standing: Standing, holder: str) -> None:
        self.header.numbered += 1
        topic = f"task {digest((self._run, self.header.family, standing.activated_at, self.header.numbered))}"
        lines = [
            task.description,
            f"The task {task.id} of the run {self._run} ({self.header.flow}) awaits you.",
        ]
        title, body = (
            (task.name or task.id)[:LONGEST_TITLE],
            "\n\n".join(filter(None, lines))[-LONGEST_NOTICE:],
        )
        notice = Notice(recipient=holder, topic=topic, title=title, body=body)
        self.turn.messages.append(("notice", topic, Notify(notice, standing.terms.exclude)))

    def _index(self, round: Round) -> None:
        """Oldest first, since a Restart may have moved a task to another group."""
        self._rounds[round.child.id] = round
        self._tasks |= {task.id: (task, round) for task in round.child.tasks()}

    def _not_found(self, task: str) -> CtrlflowError:
        held = [id for id in self._tasks if self._standings[id].status in HELD]
        open_now = f"Open now: {shorten(', '.join(held))}." if held else "It has none open so far."
        if task in self._rounds:
            return CtrlflowError("task-not-found", f"{task} is a group. Name one of its tasks. {open_now}")
        return CtrlflowError(
            "task-not-found",
            f"The run {self._run!r} has reached no task {shorten(task)!r}. {suggest(task, held, open_now)}",
        )


def _alarms(standing: Standing, round: Round) -> list[int]:
    """None from the round's deadline on: after an outage, the space may get its tick before the run does."""
    if standing.status not in HELD:
        return []
    times = (standing.remind_at, None if standing.overdue else standing.due_at)
    return [at for at in times if at is not None and (round.deadline is None or at < round.deadline)]
