"""One rule for each statement: its element to its plan. A new statement is a function and a row in RULES.

A rule gives a plan even after an error, with stand-ins for what was wrong. That plan is thrown away.
"""

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking import arms, blocks, calls, tasks, waits
from ctrlflow.definitions.checking.effects import ACTION, effect_step, resource_action
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Rule, Scope
from ctrlflow.definitions.xnl.tree import Scalar

MAX_BACKOFF_FACTOR = 1000


def _run(id: str, reader: Reader, scope: Scope) -> plan.Run | plan.ResourceAction:
    written = reader.value("src")
    if isinstance(written, Scalar) and written.value == plan.EFFECT + ACTION:
        return resource_action(id, reader, scope)
    if (
        isinstance(written, Scalar)
        and isinstance(written.value, str)
        and written.value.startswith(plan.EFFECT)
    ):
        src = effect_step(written.value, reader, "ForEach" in scope.forks)
    else:
        src = scope.code(reader, "src")
    limit, longest = reader.string("limit"), scope.limits.max_id_length
    if limit and scope.profile == "InstantCtrlFlow":
        scope.forbid(reader.place("limit"), "A limit needs a durable flow", "Make the root a WorkCtrlFlow.")
    elif limit and (len(limit) > longest or not limit.isprintable() or "://" in limit):
        remedy = f'Give a fixed name of up to {longest} printable characters, as in "payments".'
        reader.report.error(reader.place("limit"), "invalid-attribute", "limit names no limit", remedy)
    return plan.Run(id, src, limit)


def _require(id: str, reader: Reader, scope: Scope) -> plan.Require:
    return plan.Require(id, scope.code(reader, "when"))


def _retry(id: str, reader: Reader, scope: Scope) -> plan.Retry:
    return plan.Retry(
        id,
        scope.body(reader),
        max_attempts=reader.count("maxAttempts", "3") or 1,
        backoff_ms=reader.duration("backoffMs") or 0,
        backoff_factor=reader.number("backoffFactor", 1, MAX_BACKOFF_FACTOR) or 1.0,
        max_backoff_ms=reader.duration("maxBackoffMs"),
        jitter=reader.number("jitter", 0, 1) or 0.0,
    )


def _until(id: str, reader: Reader, scope: Scope) -> plan.Until:
    return plan.Until(
        id,
        scope.body(reader),
        when=scope.code(reader, "when"),
        max_iterations=reader.count("maxIterations") or 9999,
        on_exhausted=reader.choice("onExhausted", ("fail", "complete")),
    )


def _for_each(id: str, reader: Reader, scope: Scope) -> plan.ForEach:
    when, concurrency = scope.code(reader, "when"), reader.count("concurrency") or 1
    around, scope.crowded = scope.crowded, scope.crowded or concurrency > 1
    body = scope.body_under("ForEach" if concurrency > 1 else scope.canceller, reader)
    scope.crowded = around
    return plan.ForEach(id, body, when, concurrency, reader.count("maxItems"))


def _return(id: str, reader: Reader, scope: Scope) -> plan.Return:
    _refuse_in_handler(reader, scope)
    if scope.forks and not scope.handler:
        reader.report.warning(
            reader.element,
            "return-ends-flow",
            f"This Return ends the whole flow, while the TypeScript engine ends only its {scope.forks[-1]}",
            "To end only that body, let it run off its end.",
        )
    if reader.has("value") and reader.has("src"):
        message = "Return has both a value and a src"
        reader.report.error(reader.element, "return-source-conflict", message, "Keep one of the two.")
    return plan.Return(id, reader.json("value"), scope.code(reader, "src") if reader.has("src") else None)


def _restart(id: str, reader: Reader, scope: Scope) -> plan.Restart:
    if scope.profile == "InstantCtrlFlow":
        scope.forbid(reader.element, "Restart needs a durable flow", "Use Until to repeat the work.")
    _refuse_in_handler(reader, scope)
    return plan.Restart(id)


def _refuse_in_handler(reader: Reader, scope: Scope) -> None:
    if scope.handler:
        message = (
            f"{reader.element.tag} in an {scope.handler} would stop the fault or cancellation from going on"
        )
        remedy = "Let the handler run off its end. To recover from a fault, put a Fallback around the Ensure."
        reader.report.error(reader.element, "statement-not-allowed", message, remedy)


RULES: dict[str, Rule] = {
    "Run": _run,
    "If": arms.if_,
    "Require": _require,
    "Fallback": arms.fallback,
    "Retry": _retry,
    "Timeout": waits.timeout,
    "Until": _until,
    "ForEach": _for_each,
    "Parallel": arms.parallel,
    "Race": arms.race,
    "CallFlow": calls.call_flow,
    "Return": _return,
    "Delay": waits.delay,
    "Timer": waits.timer,
    "ExternalJob": waits.external_job,
    "TaskStep": tasks.task_step,
    "RunBlock": blocks.run_block,
    "Ensure": arms.ensure,
    "Restart": _restart,
}
