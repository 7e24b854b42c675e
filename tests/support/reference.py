"""What a flow must do, worked out from the language's rules by plain recursion, with no actor or clock.

Time has two sizes here: whatever ends does so long before FOREVER_MS. A flow whose outcome would depend on
anything finer, such as a Race with two candidates that both end, is Undecidable.

A cancellation from outside can come anywhere, so every OnCancel is worked out, as something that may happen.
"""

import json
from functools import singledispatchmethod
from types import SimpleNamespace
from typing import NamedTuple

from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import Fault
from tests.support.random_steps import FUNCTIONS, HANG, answer_to, mixed
from tests.support.reference_inputs import is_far_off, placed, read, require_object
from tests.support.reference_terms import (
    FOREVER_MS,
    LIMIT,
    Abrupt,
    Call,
    Expected,
    Faulted,
    Handler,
    Never,
    Occurrence,
    Place,
    Restarted,
    Returned,
    Undecidable,
    owing,
    summed_up,
)

MOST_STATEMENTS = 60
MOST_GENERATIONS = 3
UNKNOWN = object()  # a field that something may or may not have written before it was cancelled


def expect(flows, name, input):
    expected = Expected()
    try:
        expected.result = run_of(flows, name, expected, input, Place(name))
        expected.ending = "completed"
    except Faulted as faulted:
        expected.ending, expected.result, expected.owed = "failed", faulted.fault, faulted.owed
    except Never as never:
        expected.owed = never.owed
    return expected


def run_of(flows, name, expected, input, caller):
    for generation in range(MOST_GENERATIONS):
        at = caller._replace(root=f"{caller.address}#{generation}/", path="", attempt=1, fault=None)
        try:
            return Evaluation(flows, flows[name], expected).run(input, at)
        except Restarted as restarted:
            [input] = restarted.args
    raise Undecidable


class StateView(dict):
    """One call's writes, over the state that it reads."""

    def __init__(self, evaluation):
        self._evaluation = evaluation

    def __missing__(self, name):
        self._evaluation.reads.append(name)
        if self._evaluation.state[name] is UNKNOWN:
            raise Undecidable
        return self._evaluation.state[name]


class Trail(NamedTuple):
    """What a body did, and how it ended."""

    end: object
    calls: list
    ensures: list
    reads: list
    writes: list
    endless_handlers: int


class Evaluation:
    def __init__(self, flows, flow, expected):
        self.flows, self.flow, self.expected = flows, flow, expected
        self.state = {name: json.loads(seed) for name, seed in flow.seed.items()}
        self.reads, self.writes = [], []
        self.last_step = None  # the address of the statement that has just ended, if that is a Run

    def run(self, input, at):
        try:
            return self.body(self.flow.body, input, at)
        except Returned as returned:
            return returned.args[0]

    def body(self, statements, value, at):
        self.last_step = None
        for statement in statements:
            self.expected.reached[type(statement).__name__] += 1
            if self.expected.reached.total() > MOST_STATEMENTS:
                raise Undecidable
            here = at.then(statement.id)
            value = self.meaning(statement, value, here)
            self.last_step = here.address if isinstance(statement, plan.Run) else None
        return value

    def call(self, code, value, at, limited=False):
        state = StateView(self)
        self.expected.calls[at.address] = Call(at, value, code.export != HANG, limited)
        if code.export == HANG:
            self.expected.hangs = True
            raise Never
        runtime = SimpleNamespace(attempt=at.attempt, state=state, path=at.path)
        try:
            result = FUNCTIONS[code.export](runtime, value, json.loads(code.config))
        except Fault as fault:
            raise Faulted(fault.code, fault.retryable, at.path, (), fault.retry_after_ms) from None
        except ValueError:
            raise Faulted("code-error", True, at.path) from None
        self.state.update(state)
        self.writes += state
        return result

    def follow(self, statements, value, at):
        expected = self.expected
        calls, ensures, endless = len(expected.calls), len(expected.ensures), expected.endless_handlers
        reads, writes = len(self.reads), len(self.writes)
        try:
            end = self.body(statements, value, at)
        except Abrupt as abrupt:
            end = abrupt
        done = list(expected.calls.values())[calls:], expected.ensures[ensures:]
        return Trail(
            end, *done, self.reads[reads:], self.writes[writes:], expected.endless_handlers - endless
        )

    def cancel(self, trail, at, by):
        """It may have come any part of its way."""
        if trail.endless_handlers:
            raise Undecidable
        for call in trail.calls:
            call.sure = False
        for ensure in trail.ensures:
            if ensure.at.shield == at.shield and not ensure.cancelled_by:
                ensure.cancelled_by, ensure.canceller = by, at
        self.state.update(dict.fromkeys(trail.writes, UNKNOWN))

    def side_by_side(self, at, kind, strands, decides, width=None):
        """The strands' ends in order, and the one that `decides`, which cancels the others anywhere."""
        before, trails, states = self.state, [], []
        for strand in strands:
            if sum(isinstance(trail.end, Never) for trail in trails) == width:
                break
            self.state = dict(before)
            trails.append(self.follow(*strand))
            states.append(self.state)
        ends = [trail.end for trail in trails]
        waiting = [end for end in ends if isinstance(end, Never)]
        deciding = [n for n, end in enumerate(ends) if not isinstance(end, Never) and decides(end)]
        if len(deciding) > 1:
            raise Undecidable
        self.state = dict(before)
        for n, (trail, state) in enumerate(zip(trails, states, strict=True)):
            others_wrote = {name for other in trails if other is not trail for name in other.writes}
            if others_wrote.intersection(trail.reads):
                raise Undecidable
            self.state.update({f: UNKNOWN if f in others_wrote else state[f] for f in trail.writes})
            if deciding and n not in deciding:
                cause = {Returned: "Return", Restarted: "Restart"}.get(type(ends[deciding[0]]), kind)
                self.cancel(trail, at, cause)
        if not deciding and waiting:
            raise owing(Never(), waiting)
        if deciding and isinstance(ends[deciding[0]], Abrupt):
            raise owing(ends[deciding[0]], waiting)
        return ends, next(iter(deciding), None)

    def handle(self, ensure, on, statements, value, fault=None):
        at = ensure.at.inside(ensure=ensure, shield=ensure.at.address, fault=fault)
        trail = self.follow(statements, value, at)
        ensure.handlers[on] = Handler(
            [call.at.address for call in trail.calls],
            [call.at.address for call in trail.calls if call.sure],
            trail.end.fault if isinstance(trail.end, Faulted) else None,
        )
        self.expected.endless_handlers += isinstance(trail.end, Never)
        return trail

    def uses(self, feature, really=True):
        if really:
            self.expected.features.append(feature)

    @singledispatchmethod
    def meaning(self, statement, value, at):
        raise NotImplementedError(statement)

    @meaning.register
    def _(self, run: plan.Run, value, at):
        if run.limit not in (None, LIMIT):
            self.uses("limit-not-found")
            raise Faulted("limit-not-found", False, at.path)
        try:
            return self.call(run.src, value, at, run.limit is not None)
        except Faulted as faulted:
            faulted.proof = at.address
            raise

    @meaning.register
    def _(self, choice: plan.If, value, at):
        for branch in choice.branches:
            if self.call(branch.when, value, at.then(f"/{branch.id}")):
                return self.body(branch.body, value, at.inside(f"/{branch.id}"))
        return self.body(choice.otherwise, value, at.inside())

    @meaning.register
    def _(self, require: plan.Require, value, at):
        if not self.call(require.when, value, at):
            raise Faulted("requirement-failed", True, at.path)
        return value

    @meaning.register
    def _(self, fallback: plan.Fallback, value, at):
        tried, fault = [], at.fault
        for strategy in fallback.arms:
            if tried and strategy.on:
                self.uses("on takes" if fault["code"] in strategy.on else "on passes over")
                if fault["code"] not in strategy.on:
                    continue
            try:
                return self.body(strategy.body, value, at.inside(f"/{strategy.id}", fault=fault))
            except Faulted as faulted:
                tried.append(faulted)
                fault = faulted.fault
        if len(tried) == 1 < len(fallback.arms):
            raise tried[0]
        raise summed_up("all-strategies-failed", at.path, tried)

    @meaning.register
    def _(self, statement: plan.Ensure, value, at):
        ensure = Occurrence(at, statement.grace_ms, tuple(inner.id for inner in statement.body))
        self.expected.ensures.append(ensure)
        end = self.follow(statement.body, value, at.inside(ensure=ensure)).end
        ensure.proof = end.proof if isinstance(end, Abrupt) else self.last_step
        ensure.left_alone = {Faulted: "faults", Never: "waits"}.get(type(end), "finishes")
        if isinstance(end, Faulted):
            if ensure.proof and ensure.proof.rpartition("/")[0] != at.address:
                ensure.proof = None  # on its way up, a cancellation may take the fault's place
            if statement.on_fault is not None:
                handled = self.handle(ensure, "fault", statement.on_fault, value, end.fault).end
                end.owed += ((ensure, "fault"),)
                end = Never() if isinstance(handled, Never) else end
        if statement.on_cancel is not None:
            trail = self.handle(ensure, "cancel", statement.on_cancel, value)
            if trail.reads or trail.writes:
                raise Undecidable  # the state depends on where the body was cancelled
            for call in trail.calls:
                call.sure = False
            if ensure.left_alone == "waits":
                end.owed += ((ensure, "cancel"),)
        if isinstance(end, Abrupt):
            raise end
        return end

    @meaning.register
    def _(self, retry: plan.Retry, value, at):
        for attempt in range(1, retry.max_attempts):
            try:
                return self.body(retry.body, value, at.inside(f"@{attempt}", attempt=attempt))
            except Faulted as faulted:
                if not faulted.fault["retryable"]:
                    raise
                if retry.backoff_ms >= FOREVER_MS:
                    if faulted.retry_after_ms is None:
                        self.expected.hangs |= bool(at.instant)
                        raise Never from None
                    self.uses("retry_after_ms")
        return self.body(retry.body, value, at.inside(f"@{retry.max_attempts}", attempt=retry.max_attempts))

    @meaning.register
    def _(self, timeout: plan.Timeout, value, at):
        if is_far_off(self, timeout.timeout_ms, timeout.until, value, at):
            return self.body(timeout.body, value, at.inside())
        trail = self.follow(timeout.body, value, at.inside())
        if not isinstance(trail.end, Never):
            raise Undecidable
        self.cancel(trail, at, "Timeout")
        raise owing(Faulted("timeout", True, at.path), [trail.end])

    @meaning.register
    def _(self, until: plan.Until, value, at):
        rounds = 0
        while not self.call(until.when, value, at.then(f"[{rounds}]")):
            if rounds == until.max_iterations:
                if until.on_exhausted == "complete":
                    break
                raise Faulted("max-iterations", True, at.path)
            value = self.body(until.body, value, at.inside(f"[{rounds}]"))
            rounds += 1
        return value

    @meaning.register
    def _(self, each: plan.ForEach, value, at):
        items = self.call(each.when, value, at)
        if each.max_items is not None and len(items) > each.max_items:
            raise Faulted("too-many-items", False, at.path)
        if each.concurrency == 1:
            return [self.body(each.body, item, at.inside(f"[{n}]")) for n, item in enumerate(items)]
        strands = [(each.body, item, at.lane(f"[{n}]")) for n, item in enumerate(items)]
        return self.side_by_side(at, "item", strands, _is_abrupt, each.concurrency)[0]

    @meaning.register
    def _(self, parallel: plan.Parallel, value, at):
        lanes = [(lane.body, value, at.lane(f"/{lane.id}")) for lane in parallel.arms]
        outputs, _ = self.side_by_side(at, "lane", lanes, _is_abrupt)
        return {lane.id: output for lane, output in zip(parallel.arms, outputs, strict=True)}

    @meaning.register
    def _(self, race: plan.Race, value, at):
        candidates = [(candidate.body, value, at.lane(f"/{candidate.id}")) for candidate in race.arms]
        ends, winner = self.side_by_side(
            at, "Race", candidates, lambda end: race.mode == "first-completed" or not isinstance(end, Faulted)
        )
        if winner is None:
            raise summed_up("all-candidates-failed", at.path, ends)
        return {"winner": race.arms[winner].id, "output": ends[winner]}

    @meaning.register
    def _(self, call: plan.CallFlow, value, at):
        require_object(self, call.into, value, at)
        self.expected.reached[call.profile] += 1
        if call.profile == "WorkCtrlFlow":
            try:
                return placed(run_of(self.flows, call.flow, self.expected, value, at), call.into, value)
            except Faulted as faulted:
                raise summed_up("child-failed", at.path, [faulted]) from None
        whole, called = Call(at, value), Evaluation(self.flows, self.flows[call.flow], self.expected)
        try:
            return placed(called.run(value, at.inside(instant=at.instant or at.address)), call.into, value)
        except Never:
            whole.sure = False
            raise Never from None  # cancelled from outside, its handlers' faults are only logged
        finally:
            if not at.instant:
                self.expected.calls[at.address] = whole

    @meaning.register
    def _(self, end: plan.Return, value, at):
        if end.src:
            returned = Returned(self.call(end.src, value, at))
        else:
            returned = Returned(value if end.value is None else json.loads(end.value))
        returned.proof = at.address if end.src else self.last_step
        raise returned

    @meaning.register
    def _(self, restart: plan.Restart, value, at):
        restarted = Restarted(value)
        restarted.proof = self.last_step
        raise restarted

    @meaning.register
    def _(self, timer: plan.Timer | plan.Delay, value, at):
        if is_far_off(self, timer.duration_ms, getattr(timer, "until", None), value, at, least_ms=0):
            self.expected.hangs |= isinstance(timer, plan.Delay)
            raise Never
        return value

    @meaning.register
    def _(self, job: plan.ExternalJob, value, at):
        if job.into and isinstance(job.signal_key, plan.InputRef) and not isinstance(value, dict):
            raise Undecidable  # the language does not say which of the two faults comes first
        require_object(self, job.into, value, at)
        key, config = read(self, job.signal_key, value, at), json.loads(job.config)
        patient = is_far_off(self, job.timeout_ms, job.until, value, at)
        if config.get("again"):
            self.uses("claimed again")
        elif self.expected.jobs.setdefault(key, job.id) != job.id or key in self.expected.claims:
            raise Undecidable  # a signal could reach either wait
        if job.correlate:
            self.expected.claims[key] = config["answer"]
        if config["answer"] == "early":
            self.expected.early_signals[key] += 1
            answer = {"payload": mixed(key)}
        elif not (answer := answer_to(config, key, at.path)):
            raise Never if patient else Faulted("timeout", True, at.path)
        if not patient:
            raise Undecidable
        if "fault" in answer:
            raise Faulted(answer["fault"]["code"], True, at.path)
        return placed(answer["payload"], job.into, value)


def _is_abrupt(end):
    return isinstance(end, Abrupt)
