"""One rule for each statement: its element to its plan. A new statement is a function and a row in RULES.

A rule gives a plan even after an error, with stand-ins for what was wrong. That plan is thrown away.
"""

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking import arms, calls
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Rule, Scope
from ctrlflow.definitions.checking.unavailable import refuse_attributes, refuse_input_refs, refuse_statement

MAX_BACKOFF_FACTOR = 1000


def _run(id: str, reader: Reader, scope: Scope) -> plan.Run:
    refuse_attributes(reader, "limit")
    return plan.Run(id, scope.code(reader, "src"))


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


def _timeout(id: str, reader: Reader, scope: Scope) -> plan.Timeout:
    timeout = _fixed(reader, "timeoutMs") and reader.timeout("timeoutMs", "5000")
    return plan.Timeout(id, scope.body(reader), timeout or 1)


def _until(id: str, reader: Reader, scope: Scope) -> plan.Until:
    return plan.Until(
        id,
        scope.body(reader),
        when=scope.code(reader, "when"),
        max_iterations=reader.count("maxIterations") or 9999,
        on_exhausted=reader.choice("onExhausted", ("fail", "complete")),
    )


def _for_each(id: str, reader: Reader, scope: Scope) -> plan.ForEach:
    return plan.ForEach(
        id,
        scope.body(reader),
        when=scope.code(reader, "when"),
        concurrency=reader.count("concurrency") or 1,
        max_items=reader.count("maxItems"),
    )


def _return(id: str, reader: Reader, scope: Scope) -> plan.Return:
    if scope.forks:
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


def _delay(id: str, reader: Reader, scope: Scope) -> plan.Delay:
    if scope.profile != "InstantCtrlFlow":
        scope.forbid(reader.element, "Delay needs an InstantCtrlFlow", "Use Timer, which survives restarts.")
    duration = not refuse_input_refs(reader, "durationMs") and reader.duration("durationMs", "1000")
    return plan.Delay(id, duration or 0)


def _timer(id: str, reader: Reader, scope: Scope) -> plan.Timer:
    if scope.profile == "InstantCtrlFlow":
        remedy = "Use Delay, or make the root a WorkCtrlFlow."
        scope.forbid(reader.element, "Timer needs a durable flow", remedy)
    duration = _fixed(reader, "durationMs") and reader.duration("durationMs", "1000")
    return plan.Timer(id, duration or 0)


def _external_job(id: str, reader: Reader, scope: Scope) -> plan.ExternalJob:
    if scope.profile == "InstantCtrlFlow":
        scope.forbid(reader.element, "ExternalJob needs a durable flow", "Make the root a WorkCtrlFlow.")
    refuse_attributes(reader, "correlate", "into")
    refuse_input_refs(reader, "signalKey")
    return plan.ExternalJob(
        id,
        signal_kind=reader.string("signalKind", '"job.completed"') or "",
        signal_key=reader.string("signalKey", '"my-job"') or "",
        timeout_ms=reader.timeout("timeoutMs") if _fixed(reader, "timeoutMs") else None,
        config=reader.json("config") or "{}",
    )


def _task_step(id: str, reader: Reader, scope: Scope) -> None:
    reader.allow("task", "config")
    remedy = "Wait for the decision with an ExternalJob in a WorkCtrlFlow."
    scope.forbid(reader.element, "TaskStep needs a BPCtrlFlow", remedy)


def _fixed(reader: Reader, duration: str) -> bool:
    """Whether the wait's length is written in the definition, the one form that this runtime runs."""
    dated = refuse_attributes(reader, "until")
    return not refuse_input_refs(reader, duration) and not dated


RULES: dict[str, Rule] = {
    "Run": _run,
    "If": arms.if_,
    "Require": _require,
    "Fallback": arms.fallback,
    "Retry": _retry,
    "Timeout": _timeout,
    "Until": _until,
    "ForEach": _for_each,
    "Parallel": arms.parallel,
    "Race": arms.race,
    "CallFlow": calls.call_flow,
    "Return": _return,
    "Delay": _delay,
    "Timer": _timer,
    "ExternalJob": _external_job,
    "TaskStep": _task_step,
    "RunBlock": refuse_statement("Write the block's statements here, or make it a flow and use CallFlow."),
    "Ensure": refuse_statement("Use Fallback, and undo the work in its last Strategy."),
    "Restart": refuse_statement("Use Until to repeat the work."),
}
