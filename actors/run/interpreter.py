"""The one interpreter of every control-flow profile. It is pure: time and outcomes are handed to it."""

from collections.abc import Iterable, Mapping

from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.run.commands import Answer, Identity, Invoke, Outcome
from ctrlflow.actors.run.logic import Context, EndFlow, Enter, Finish, Next, Raise, Suspend, refuse
from ctrlflow.actors.run.program import Program
from ctrlflow.actors.run.signals import Signals, outcome_of
from ctrlflow.actors.run.state import Calling, Delegating, Field, Frame, Header, KeptSignal, Strand
from ctrlflow.actors.run.strands import Fork, Strands
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Call, Caller, Ending
from ctrlflow.definitions.values import Value, too_large

# An event shows a fault, and a run's input and output, in full up to this size.
OUTCOME_BYTES = 128 * 1024

Move = tuple[Strand, Next | None]  # None when the strand has nothing more to do


class Interpreter:
    def __init__(
        self, run: Identity, program: Program, header: Header, turn: Turn, signals: Signals, limits: Limits
    ) -> None:
        self.run = run
        self.program = program
        self.header = header
        self.turn = turn
        self.signals = signals
        self.strands = Strands(program, header, turn, signals)
        self.context = Context(run.uid, limits, header.call_depth)
        self.state: Mapping[str, Value] = {}  # replaced, never changed, since running code holds it

    def start(self, input: Value, now: int, path: str = "") -> None:
        self.context.now = now
        if seed := self.program.plan.seed:
            self._write({name: Value(json.encode()) for name, json in seed.items()})
        self._follow(self.header.root, Enter(self.program.body, input, path))

    def restore(self, strands: Iterable[Strand], fields: Iterable[Field]) -> None:
        self.state = {field.name: field.value for field in fields}
        self.strands.restore(strands)

    def take_commands(self, now: int) -> list[tuple[int, Invoke]]:
        commands, strands, revision, depth = [], self.strands, self.program.revision, self.header.call_depth
        for number in strands.unstarted:
            strand = strands.calls.get(number)
            if strand and not strands.overdue(strand, now):
                assert isinstance(strand.wait, Calling)
                frame, cut = strand.frames[-1], strand.wait.interruptions
                callee = self.program.logic[frame.statement].callee(frame)
                commands.append(
                    (number, Invoke(self.run, revision, callee, frame.value, self.state, depth, cut))
                )
        strands.unstarted.clear()
        return commands

    def answer_call(self, number: int, outcome: Outcome, now: int) -> None:
        strand = self.strands.calls.get(number)
        if not strand or self.strands.overdue(strand, now):
            return
        del self.strands.calls[number]
        strand.wait = None
        self.context.now = now
        if self.program.tells_of_calls:
            self._record(strand.frames[-1], outcome)
        if isinstance(outcome, Answer):
            if outcome.writes:
                self._write(outcome.writes)
            self._resume(strand, outcome.value)
        else:
            self._resume(strand, outcome)

    def answer_wait(self, strand: Strand, outcome: Value | FaultRecord, reason: str, now: int) -> None:
        self.context.now = now
        self.strands.close(strand, reason)
        self._resume(strand, outcome)

    def end(self, ending: Ending, result: Value) -> None:
        self.header.ending, self.header.result = ending, result
        if ending == "failed":
            self.strands.freeze()
        else:
            self.strands.cut(self.header.root, 0)

    @property
    def unsettled(self) -> bool:
        strands = self.strands
        if strands.leftovers or (strands.forks and strands.fork_with_room()):
            return True
        return bool((self.signals.kept or strands.deadlines.soonest is not None) and self._next_event())

    def settle(self, now: int) -> None:
        """Do all that needs nobody else, as far as the turn's fuel goes."""
        self.context.now = now
        while self.turn.fuel > 0:
            if self.strands.leftovers:
                self.strands.clear_leftover()
            # Waits that open together are all open before any is offered a signal.
            elif fork := self.strands.fork_with_room():
                strand = self.strands.spawn(fork)
                self._follow(
                    strand, self.program.logic[fork.frame.statement].strand(fork.frame, strand.index)
                )
            elif event := self._next_event():
                strand, cause = event
                if isinstance(cause, KeptSignal):
                    self.signals.discard(cause)
                    self.answer_wait(strand, outcome_of(cause, strand.frames[-1].path), "signal", now)
                else:
                    self._expire(strand, cause)
            else:
                return
            self.turn.fuel -= 1

    def _next_event(self) -> tuple[Strand, KeptSignal | Frame] | None:
        """Signals and deadlines take effect in the order of their times, however late they are heard of."""
        deadline = self.strands.deadlines.soonest
        pair = self.signals.next_pair()
        if pair and (deadline is None or pair[0].at <= deadline):
            return pair[1], pair[0]
        if deadline is not None and deadline <= self.header.reached:
            return self.strands.deadlines.first()
        return None

    def _expire(self, strand: Strand, frame: Frame) -> None:
        if frame is strand.frames[-1]:
            self.strands.close(strand, "deadline")
        else:
            self.strands.cut(strand, next(n for n, held in enumerate(strand.frames, 1) if held is frame))
            self.strands.deadlines.remove(frame)
            frame.deadline = None
        self._follow(strand, self.program.logic[frame.statement].on_deadline(frame, self.context))

    def _resume(self, strand: Strand, outcome: Value | FaultRecord) -> None:
        frame = strand.frames[-1]
        if isinstance(outcome, Value):
            self._follow(strand, self.program.logic[frame.statement].on_answer(frame, outcome, self.context))
        else:
            self._follow(strand, Raise(outcome))

    def _follow(self, strand: Strand, move: Next | None) -> None:
        """Make moves until the strand, or the one that it hands over to, waits or ends."""
        while move is not None:
            if strand.number:
                self.strands.touch(strand)
            if isinstance(move, Suspend):
                if isinstance(move.wait, Calling):
                    self.strands.call(strand, move.wait)
                else:
                    self._suspend(strand, move)
                return
            if isinstance(move, Finish):
                frame = strand.frames.pop()
                if frame.deadline is not None:
                    self.strands.deadlines.remove(frame)
                if following := self.program.logic[frame.statement].following:
                    move = self._begin(
                        strand, following, frame.path.removesuffix(frame.statement), move.value
                    )
                else:
                    strand, move = self._leave_body(strand, move.value)
            elif isinstance(move, Enter):
                if move.deadline is not None:
                    self.strands.set_deadline(strand, move.deadline)
                if move.body:
                    move = self._begin(strand, move.body[0].id, move.path and f"{move.path}/", move.value)
                else:
                    strand, move = self._leave_body(strand, move.value)
            elif isinstance(move, Raise):
                strand, move = self._unwind(strand, move.fault)
            else:
                self.end("completed", move.value)
                return

    def _begin(self, strand: Strand, statement: str, prefix: str, input: Value) -> Next:
        frame = Frame(statement, prefix + statement, input)
        strand.frames.append(frame)
        return self.program.logic[statement].begin(frame, self.context)

    def _suspend(self, strand: Strand, move: Suspend) -> None:
        self.strands.open(strand, move.wait, move.deadline)
        if isinstance(move.wait, Delegating) and not self.strands.overdue(strand, self.context.now):
            frame = strand.frames[-1]
            called = self.program.logic[frame.statement].statement
            caller = Caller(self.run.id, self.run.uid, frame.number)
            call = Call(called.flow, called.profile, frame.value.raw, caller, self.header.call_depth + 1)
            self.turn.messages.append(("run", move.wait.child, call))

    def _leave_body(self, strand: Strand, output: Value) -> Move:
        if strand.frames:
            frame = strand.frames[-1]
            return strand, self.program.logic[frame.statement].on_body(frame, output, self.context)
        if not strand.number:
            return strand, EndFlow(output)
        fork = self.strands.forks[strand.fork]
        logic = self.program.logic[fork.frame.statement]
        if move := logic.on_strand(fork.frame, strand.index, output, self.context):
            return self._leave_fork(fork, move)
        fork.result_bytes += len(output.json)
        if fork.result_bytes > self.context.limits.max_value_bytes:
            error = too_large(
                f"So far, the output of {fork.frame.path}", fork.result_bytes, self.context.limits
            )
            return self._leave_fork(fork, refuse(error, fork.frame))
        return self._end_strand(fork, strand, output)

    def _end_strand(self, fork: Fork, strand: Strand, result: Value) -> Move:
        strand.result = result
        self.strands.touch(strand)
        self.strands.make_room(fork)
        if fork.running or fork.has_room:
            return strand, None
        results = [ended.result for ended in fork.strands if ended.result]
        logic = self.program.logic[fork.frame.statement]
        return self._leave_fork(fork, logic.on_joined(fork.frame, results, self.context))

    def _leave_fork(self, fork: Fork, move: Next) -> Move:
        self.strands.close(fork.strand, "cancelled")
        return fork.strand, move

    def _unwind(self, strand: Strand, fault: FaultRecord) -> Move:
        """Look outwards for a statement that takes the fault. Nothing is undone until one does."""
        while True:
            for depth in range(len(strand.frames) - 1, 0, -1):
                frame = strand.frames[depth - 1]
                move = self.program.logic[frame.statement].on_fault(frame, fault, self.context)
                if not isinstance(move, Raise):
                    self.strands.cut(strand, depth)
                    return strand, move
                fault = move.fault
            if not strand.number:
                self.end("failed", fault.as_value())
                return strand, None
            fork = self.strands.forks[strand.fork]
            if self.program.logic[fork.frame.statement].outlives_faults:
                self.strands.cut(strand, 0)
                strand.faulted = True
                return self._end_strand(fork, strand, fault.as_value())
            strand = fork.strand

    def _record(self, frame: Frame, outcome: Outcome) -> None:
        callee = self.program.logic[frame.statement].callee(frame)
        if not isinstance(outcome, Answer):
            what, data = "step.failed", self.turn.show("fault", outcome.as_value(), OUTCOME_BYTES)
        elif callee.role == "step":
            what, data = "step.completed", self.turn.show("output", outcome.value)
        elif callee.role == "predicate":
            what, data = "predicate.answered", {"answer": outcome.value.raw}
        else:
            what, data = "items.selected", {"count": len(outcome.value.items)}
        data["path"] = callee.path
        self.turn.facts.append((what, data))

    def _write(self, writes: Mapping[str, Value | None]) -> None:
        state = dict(self.state)
        for name, value in writes.items():
            self.turn.parts[f"state/{name}"] = value and Field(name, value)
            if value:
                state[name] = value
            else:
                state.pop(name, None)
        self.state = state
