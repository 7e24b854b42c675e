"""The one interpreter of every control-flow profile. It is pure: time and outcomes are handed to it."""

from collections.abc import Iterable, Mapping, Sequence

from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.run.cancellations import Cancellations, Chore
from ctrlflow.actors.run.commands import Ambit, Answer, Identity, Invoke, Outcome
from ctrlflow.actors.run.dispatch import Dispatch
from ctrlflow.actors.run.errands import Errands
from ctrlflow.actors.run.events import call_ended, handler_ended, handler_started
from ctrlflow.actors.run.logic import (
    NOTHING,
    Context,
    EndFlow,
    Enter,
    Finish,
    Handled,
    Next,
    Raise,
    Suspend,
    refuse,
)
from ctrlflow.actors.run.program import Program
from ctrlflow.actors.run.signals import Signals, outcome_of
from ctrlflow.actors.run.state import (
    Calling,
    Cancelling,
    Delegating,
    Field,
    Frame,
    Header,
    KeptSignal,
    Listening,
    Strand,
)
from ctrlflow.actors.run.strands import Fork, Strands
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import FaultRecord, attachable, with_handler_faults
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Ending
from ctrlflow.definitions.values import Value, too_large

Move = tuple[Strand, Next | None]  # None when the strand has nothing more to do


class Interpreter:
    def __init__(
        self,
        run: Identity,
        ambit: Ambit,
        program: Program,
        header: Header,
        turn: Turn,
        signals: Signals,
        limits: Limits,
    ) -> None:
        self.run = run
        self.program = program
        self.header = header
        self.turn = turn
        self.signals = signals
        self.strands = Strands(program, header, turn, signals, Errands(run, header, turn))
        self.stragglers = self.strands.stragglers
        self.dispatch = Dispatch(run, self.strands, ambit, limits.max_run_steps)
        self.cancellations = Cancellations(self.strands)
        self.context = Context(run.in_generation(run.uid), limits, header.call_depth)
        self.state: Mapping[str, Value] = {}  # replaced, never changed, since running code holds it

    def start(self, input: Value, now: int, path: str = "") -> None:
        self.context.now = now
        if seed := self.program.plan.seed:
            self.write({name: Value(json.encode()) for name, json in seed.items()})
        self._follow(self.header.root, Enter(self.program.body, input, path))

    def restore(self, strands: Iterable[Strand], fields: Iterable[Field]) -> None:
        self.state = {field.name: field.value for field in fields}
        self.cancellations.restore(self.strands.restore(strands))
        self.dispatch.restore()

    def take_commands(self, now: int) -> list[tuple[int, Invoke]]:
        return self.dispatch.take(self.state, now)

    def answer_call(self, number: int, outcome: Outcome | None, now: int) -> None:
        """There is no outcome for a call that was stopped, and has now ended or had its grace."""
        strand = self.strands.calls.get(number)
        if not strand and number in self.stragglers.stopped:
            self.stragglers.end(number)
            self.cancellations.on_call_ended(number)
        if not strand or outcome is None or self.strands.overdue(strand, now):
            return
        del self.strands.calls[number]
        self.stragglers.watched.pop(number, None)
        wait, frame, strand.wait = strand.wait, strand.frames[-1], None
        if isinstance(wait, Calling) and wait.slot:
            self.strands.errands.withdraw(wait, frame, "ended")
        self.context.now = now
        if self.program.tells_of_calls:
            call_ended(self.turn, self.program.logic[frame.statement].callee(frame), outcome)
        if isinstance(outcome, Answer):
            if outcome.writes:
                self.write(outcome.writes)
            self._resume(strand, outcome.value)
        else:
            self._resume(strand, outcome)

    def answer_wait(self, strand: Strand, outcome: Value | FaultRecord, reason: str, now: int) -> None:
        self.context.now = now
        self.strands.close(strand, reason)
        self._resume(strand, outcome)

    def cancel(self, reason: Value, force: bool = False) -> None:
        """A Return that waits for handlers stands: the Ensures around it have finished."""
        pending = self.header.rare.cancelling
        if pending and pending.then == "restart":
            pending.then, pending.value = "cancelled", reason
        if force:
            self.header.rare.forced = True
            self.cancellations.abandon()
            self.stragglers.abandon()
        if self.header.ending:
            return
        if force:
            self._conclude(pending or Cancelling("cancelled", reason))
        elif not pending and self._wind_up(Cancelling("cancelled", reason)):
            self.turn.facts.append(("cancelling", self.turn.show("reason", reason)))

    def end(self, ending: Ending, result: Value) -> None:
        self.header.ending, self.header.result, self.header.rare.restart = ending, result, None
        if ending == "failed":
            self.strands.freeze()
        else:
            self.strands.cut(self.header.root, 0)

    @property
    def may_undo(self) -> bool:
        """Whether a cancellation may have handlers or children to wait for."""
        return bool(self.program.undoing) or self.strands.awaits_children

    @property
    def holds_up_its_caller(self) -> bool:
        """Having ended, it has steps left for which the handler of a caller's Ensure must wait."""
        sheltered = self.dispatch.inherited.grace_ms is not None
        return sheltered and bool(self.stragglers.stopped) and self.header.ending != "completed"

    @property
    def unsettled(self) -> bool:
        strands = self.strands
        if strands.leftovers or self.stragglers.settled or self.dispatch.stale:
            return True
        if (self.cancellations.stirred and self.cancellations.next_chore()) or (
            strands.forks and strands.fork_with_room()
        ):
            return True
        return bool((self.signals.kept or strands.deadlines.soonest is not None) and self._next_event())

    def settle(self, now: int) -> None:
        """Do all that needs nobody else, as far as the turn's fuel goes."""
        self.context.now = now
        while self.turn.fuel > 0:
            if self.strands.leftovers:
                self.strands.clear_leftover()
            elif chore := self.cancellations.next_chore():
                self._do(chore)
            elif self.stragglers.settled:
                self._start_handler(self.stragglers.settled.popitem()[1])
            elif self.dispatch.stale:
                self.dispatch.renew_a_slot()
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

    def with_handler_faults(self, fault: FaultRecord, more: Sequence[Value]) -> FaultRecord:
        return (
            with_handler_faults(fault, [*map(FaultRecord.of, more)], self.context.limits) if more else fault
        )

    def write(self, writes: Mapping[str, Value | None]) -> None:
        state = dict(self.state)
        for name, value in writes.items():
            self.turn.parts[f"state/{name}"] = value and Field(name, value)
            if value:
                state[name] = value
            else:
                state.pop(name, None)
        self.state = state

    def _next_event(self) -> tuple[Strand, KeptSignal | Frame] | None:
        """Signals and deadlines take effect in the order of their times, however late they are heard of."""
        deadline = self.strands.deadlines.soonest
        pair = self.signals.next_pair()
        if pair and (deadline is None or pair[0].at <= deadline):
            return pair[1], pair[0]
        if deadline is not None and deadline <= self.header.reached and not self.strands.unconfirmed:
            return self.strands.deadlines.first()
        return None

    def _expire(self, strand: Strand, frame: Frame) -> None:
        if frame is strand.frames[-1]:
            self.strands.close(strand, "deadline")
        else:
            depth = next(n for n, held in enumerate(strand.frames, 1) if held is frame)
            self.strands.deadlines.remove(frame)
            frame.deadline = None
            if self.may_undo:
                self.cancellations.begin(strand, depth, Cancelling("deadline", NOTHING))
                return
            self.strands.cut(strand, depth)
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
            elif isinstance(move, Handled):
                move = self._end_handler(strand, move.fault)
            else:
                self._end_flow(strand, move)
                return

    def _begin(self, strand: Strand, statement: str, prefix: str, input: Value) -> Next:
        frame = Frame(statement, prefix + statement, input)
        strand.frames.append(frame)
        try:
            return self.program.logic[statement].begin(frame, self.context)
        except CtrlflowError as error:
            return refuse(error, frame)

    def _suspend(self, strand: Strand, move: Suspend) -> None:
        wait, frame = move.wait, strand.frames[-1]
        if isinstance(wait, Listening) and wait.claim:
            soon = self.context.now + 1
            if (move.deadline is not None and move.deadline < soon) or self.strands.overdue(strand, soon):
                wait.claim = "unconfirmed"
        if not isinstance(wait, Delegating):
            self.strands.open(strand, wait, move.deadline)
            return
        called, ambit = self.program.logic[frame.statement].statement, self.dispatch.ambit(strand)
        wait.awaited = ambit.grace_ms is not None or called.flow in self.program.undoing
        self.strands.open(strand, wait, move.deadline)
        if not self.strands.overdue(strand, self.context.now):
            self.strands.errands.call(wait.child, called, frame, ambit)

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
        if fork.running and self.may_undo:
            return self._cancel_fork(fork, move)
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
            if fork.running > 1 and self.may_undo:
                return self._cancel_fork(fork, Raise(fault))
            strand = fork.strand
            self.strands.touch(strand)

    # The rest is for cancellations that wait for handlers.

    def _cancel_fork(self, fork: Fork, move: Next) -> Move:
        assert isinstance(move, Finish | Raise)
        then = (
            Cancelling("finish", move.value)
            if isinstance(move, Finish)
            else Cancelling("raise", move.fault.as_value())
        )
        self.cancellations.begin(fork.strand, len(fork.strand.frames), then)
        return fork.strand, None

    def _end_flow(self, strand: Strand, move: EndFlow) -> None:
        for holder, _, frame in self.strands.outwards(strand) if self.program.undoing else ():
            if frame.phase:
                frame.phase = "passed"
                self.strands.touch(holder)
        self._wind_up(Cancelling(move.then, move.value))

    def _wind_up(self, cancelling: Cancelling) -> bool:
        """Cancel all that the run does. Returns whether its end must wait for that."""
        if self.header.root.frames and self.may_undo:
            self.cancellations.begin(self.header.root, 0, cancelling)
            return True
        self._conclude(cancelling)
        return False

    def _conclude(self, cancelling: Cancelling) -> None:
        if cancelling.then == "restart":
            self.header.rare.restart, self.header.result = "clearing", cancelling.value
            self.strands.cut(self.header.root, 0)
        elif cancelling.then == "cancelled":
            self.header.rare.handler_faults = cancelling.handler_faults
            self.end("cancelled", cancelling.value)
        else:
            self.end("completed", cancelling.value)

    def _do(self, chore: Chore) -> None:
        what, strand, depth = chore
        self.strands.touch(strand)
        if what == "go-on":
            self._go_on(strand, depth, self.cancellations.conclude(strand, depth))
        elif what == "undo":
            frame = strand.frames[depth - 1]
            if move := self.program.logic[frame.statement].on_cancel(frame):
                self.strands.cut(strand, depth)
                self._follow(strand, move)
        elif isinstance(strand.wait, Delegating) and strand.wait.awaited:
            self.strands.errands.recall(strand.wait, strand.frames[-1])
        else:
            self.strands.close(strand, "cancelled")

    def _go_on(self, strand: Strand, depth: int, cancelling: Cancelling) -> None:
        if not depth:
            self._conclude(cancelling)
            return
        frame, move = strand.frames[depth - 1], None
        if cancelling.then != "raise":  # which may fail the run, and that keeps its frames
            self.strands.cut(strand, depth)
        if cancelling.then == "finish":
            self._follow(strand, Finish(cancelling.value))
            return
        if cancelling.then == "deadline":
            move = self.program.logic[frame.statement].on_deadline(frame, self.context)
        fault = move.fault if isinstance(move, Raise) else FaultRecord.of(cancelling.value)
        self._follow(strand, Raise(self.with_handler_faults(fault, cancelling.handler_faults)))

    def _start_handler(self, strand: Strand) -> None:
        frame, strand.wait = strand.frames[-1], None
        handler_started(self.turn, frame)
        self._follow(strand, self.program.logic[frame.statement].handler(frame))

    def _end_handler(self, strand: Strand, fault: FaultRecord | None) -> Next | None:
        frame, faults = strand.frames[-1], [attachable(fault)] if fault else []
        frame.phase = "handled"
        handler_ended(self.turn, frame, fault)
        canceller = self.cancellations.canceller(strand)
        if not canceller:
            return Raise(self.with_handler_faults(FaultRecord.of(frame.faults[0]), faults))
        # Those of the handlers that ran further in must not go with the fault that is dropped here.
        earlier = FaultRecord.of(frame.faults[0]).handler_faults if frame.faults else ()
        canceller.cancelling.attach([*map(attachable, earlier), *faults])
        self.strands.touch(canceller.strand)
        self.cancellations.stir(strand)
        return None
