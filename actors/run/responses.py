"""What children, claims, limits, the task space and its Issue answer a run. The wait may have closed."""

from ctrlflow.actors.run.interpreter import Interpreter
from ctrlflow.actors.run.logic import Finish, Raise
from ctrlflow.actors.run.state import Delegating, KeptSignal, Listening, Petitioning, Queuing, Strand
from ctrlflow.actors.task.asides import Decided
from ctrlflow.definitions.faults import LONGEST_MESSAGE, FaultRecord, caused_by, shortened
from ctrlflow.definitions.messages import Claimed, Forward, Grant, Refusal, Reply
from ctrlflow.definitions.values import Value, decode, encode
from ctrlflow.definitions.workforce.messages import Permit

Response = Reply | Claimed | Forward | Grant | Refusal | Permit


def take_response(interpreter: Interpreter, response: Response, at: int, now: int) -> bool:
    """False if no wait has a use for it, so that whatever it brings must go back."""
    strand = interpreter.strands.asking.get(response.caller.wait)
    if not strand or response.caller.uid != interpreter.run.uid:
        return False
    if isinstance(strand.wait, Listening) and strand.wait.claim == "unconfirmed":
        strand.wait.claim = "open"
        interpreter.strands.unconfirmed.remove(response.caller.wait)
        interpreter.strands.touch(strand)
    match response, strand.wait:
        case Reply() as reply, Delegating(child):
            _on_reply(interpreter, strand, child, reply, at, now)
        case Forward() as forward, Listening(claim="open") as wait:
            _on_forward(interpreter, strand, wait, forward)
        case Grant(), Queuing():
            interpreter.dispatch.on_grant(strand, at, now)
        case Permit() as permit, Petitioning():
            if not interpreter.strands.overdue(
                strand, now
            ):  # or it would be spent on a child that never starts
                interpreter.permit(strand, permit, now)
        case Refusal(_, code, reason), Listening(claim="open") | Queuing() | Petitioning():
            path = strand.frames[-1].path
            message = shortened(f"{path} was refused. {reason}", LONGEST_MESSAGE)
            if not interpreter.strands.overdue(strand, at):
                interpreter.answer_wait(strand, FaultRecord(code, message, False, path), "refused", now)
        case _:
            return False
    return True


def take_decision(interpreter: Interpreter, decided: Decided, now: int) -> None:
    strand = interpreter.strands.asking[decided.wait]
    made = interpreter.context.finish_with(decided.output, strand.frames[-1])
    assert isinstance(made, Finish | Raise)
    interpreter.answer_wait(strand, made.value if isinstance(made, Finish) else made.fault, "decided", now)


def _on_forward(interpreter: Interpreter, strand: Strand, wait: Listening, forward: Forward) -> None:
    wait.claim = "spent"
    interpreter.strands.touch(strand)
    # Kept for this very wait, so that it takes its turn among the deadlines and the other signals.
    number, signal = interpreter.header.next_number(), Value(encode(forward.signal))
    kept = KeptSignal(number, forward.at, wait.signal_kind, wait.signal_key, wait.token, signal, True)
    interpreter.turn.add(kept.key, kept)
    interpreter.signals.keep(kept)


def _on_reply(interpreter: Interpreter, strand: Strand, child: str, reply: Reply, at: int, now: int) -> None:
    interpreter.context.undone.take_back(strand.frames[-1].path, reply.undos)
    handler_faults = [Value(bytes(fault)) for fault in reply.handler_faults]
    displaced = [Value(bytes(fault)) for fault in reply.displaced]
    for step in reply.outlived:
        ensures = interpreter.dispatch.ambit(strand).ensures
        interpreter.stragglers.outlived.note(ensures, f"{strand.frames[-1].path}/{step}")
    if canceller := interpreter.cancellations.canceller(strand):
        canceller.cancelling.attach(handler_faults, displaced)
        interpreter.strands.close(strand, "cancelled")
        interpreter.strands.touch(strand)
        interpreter.strands.touch(canceller.strand)
        interpreter.cancellations.stir(strand)
        return
    if interpreter.strands.overdue(strand, at):
        return
    result, path = Value(bytes(reply.result)), strand.frames[-1].path
    outcome: Value | FaultRecord
    match reply.ending:
        case "completed":
            outcome = result
        case "failed":
            summary, limits = f"The child run {child} failed", interpreter.context.limits
            outcome = caused_by("child-failed", summary, path, [FaultRecord.of(result)], limits)
        case "cancelled":
            fault = FaultRecord("child-cancelled", f"The child run {child} was cancelled.", False, path)
            outcome = interpreter.endings.attach(fault, handler_faults, displaced)
        case None:
            outcome = FaultRecord("flow-not-found", decode(result.json), False, path)
    interpreter.answer_wait(strand, outcome, "child", now)
