"""What a flow must do, worked out from the language's rules by plain recursion, with no actor or clock.

Time has two sizes here: whatever ends does so long before FOREVER_MS. A flow whose outcome would depend on
anything finer, such as a Race with two candidates that both end, is Undecidable.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import singledispatchmethod
from types import SimpleNamespace
from typing import NamedTuple

from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import Fault
from tests.support.random_steps import FUNCTIONS, HANG, answer_to, mixed

FOREVER_MS = 365 * 24 * 60 * 60 * 1000
MOST_STATEMENTS = 60
UNKNOWN = object()  # a field that something may or may not have written before it was cancelled


class Undecidable(Exception):
    pass


class Abrupt(Exception):
    """Any end of a body but an output."""


class Never(Abrupt):
    pass


class Returned(Abrupt):
    pass


class Faulted(Abrupt):
    def __init__(self, code, retryable, path, causes=()):
        self.fault = {"code": code, "retryable": retryable, "path": path, "causes": list(causes)}


def summed_up(code, path, faults):
    return Faulted(code, any(fault["retryable"] for fault in faults), path, faults)


def essence(fault):
    """A run's fault in the form that Faulted has."""
    causes = [essence(cause) for cause in fault.get("causes", ())]
    return Faulted(fault["code"], fault["retryable"], fault["path"], causes).fault


@dataclass
class Expected:
    ending: str = "never"
    result: object = None
    calls: dict = field(default_factory=dict)  # by path: whether it is sure to get a result
    early_signals: Counter = field(default_factory=Counter)  # by key: the most that its waits can take
    reached: Counter = field(default_factory=Counter)  # statements by kind, in called flows too
    hangs: bool = False  # whether some step runs until it is cancelled


class Place(NamedTuple):
    path: str
    attempt: int

    def inside(self, suffix="", attempt=None):
        return Place(f"{self.path}{suffix}/", attempt or self.attempt)


def expect(flows, name, input):
    expected = Expected()
    try:
        expected.result = Evaluation(flows, flows[name], expected, expected.calls).run(input, Place("", 1))
        expected.ending = "completed"
    except Faulted as faulted:
        expected.ending, expected.result = "failed", faulted.fault
    except Never:
        pass
    return expected


class StateView(dict):
    """One call's writes, over the state that it reads."""

    def __init__(self, evaluation):
        self._evaluation = evaluation

    def __missing__(self, name):
        self._evaluation.reads.append(name)
        if self._evaluation.state[name] is UNKNOWN:
            raise Undecidable
        return self._evaluation.state[name]


class Evaluation:
    def __init__(self, flows, flow, expected, calls):
        self.flows, self.flow, self.expected, self.calls = flows, flow, expected, calls
        self.state = {name: json.loads(seed) for name, seed in flow.seed.items()}
        self.reads, self.writes = [], []

    def run(self, input, at):
        try:
            return self.body(self.flow.body, input, at)
        except Returned as returned:
            return returned.args[0]

    def body(self, statements, value, at):
        for statement in statements:
            self.expected.reached[type(statement).__name__] += 1
            if self.expected.reached.total() > MOST_STATEMENTS:
                raise Undecidable
            value = self.meaning(statement, value, Place(at.path + statement.id, at.attempt))
        return value

    def call(self, code, value, at, suffix=""):
        path, state = at.path + suffix, StateView(self)
        if code.export == HANG:
            self.expected.hangs = True
            raise Never
        self.calls[path] = True
        runtime = SimpleNamespace(attempt=at.attempt, state=state)
        try:
            result = FUNCTIONS[code.export](runtime, value, json.loads(code.config))
        except Fault as fault:
            raise Faulted(fault.code, fault.retryable, path) from None
        except ValueError:
            raise Faulted("code-error", True, path) from None
        self.state.update(state)
        self.writes += state
        return result

    def side_by_side(self, strands, decides, width=None):
        """The strands' ends in order, or the one end that `decides`, which cancels the others anywhere."""
        before, ends, marks = self.state, [], []
        for statements, value, at in strands:
            if sum(isinstance(end, Never) for end in ends) == width:
                break
            self.state, calls, reads, writes = (
                dict(before),
                len(self.calls),
                len(self.reads),
                len(self.writes),
            )
            try:
                ends.append(self.body(statements, value, at))
            except Abrupt as abrupt:
                ends.append(abrupt)
            marks.append((list(self.calls)[calls:], self.reads[reads:], self.writes[writes:], self.state))
        deciding = [n for n, end in enumerate(ends) if not isinstance(end, Never) and decides(end)]
        if len(deciding) > 1:
            raise Undecidable
        self.state = dict(before)
        for n, (calls, reads, writes, state) in enumerate(marks):
            others_wrote = {name for other in marks if other is not marks[n] for name in other[2]}
            if others_wrote.intersection(reads):
                raise Undecidable
            self.state.update({name: UNKNOWN if name in others_wrote else state[name] for name in writes})
            if deciding and n not in deciding:
                self.doubt(calls, writes)
        if not deciding and any(isinstance(end, Never) for end in ends):
            raise Never
        if deciding and isinstance(ends[deciding[0]], Abrupt):
            raise ends[deciding[0]]
        return ends, next(iter(deciding), None)

    def doubt(self, calls, writes):
        self.calls.update(dict.fromkeys(calls, False))
        self.state.update(dict.fromkeys(writes, UNKNOWN))

    @singledispatchmethod
    def meaning(self, statement, value, at):
        raise NotImplementedError(statement)

    @meaning.register
    def _(self, run: plan.Run, value, at):
        return self.call(run.src, value, at)

    @meaning.register
    def _(self, choice: plan.If, value, at):
        for branch in choice.branches:
            if self.call(branch.when, value, at, f"/{branch.id}"):
                return self.body(branch.body, value, at.inside(f"/{branch.id}"))
        return self.body(choice.otherwise, value, at.inside())

    @meaning.register
    def _(self, require: plan.Require, value, at):
        if not self.call(require.when, value, at):
            raise Faulted("requirement-failed", True, at.path)
        return value

    @meaning.register
    def _(self, fallback: plan.Fallback, value, at):
        faults = []
        for strategy in fallback.arms:
            try:
                return self.body(strategy.body, value, at.inside(f"/{strategy.id}"))
            except Faulted as faulted:
                faults.append(faulted.fault)
        raise summed_up("all-strategies-failed", at.path, faults)

    @meaning.register
    def _(self, retry: plan.Retry, value, at):
        for attempt in range(1, retry.max_attempts):
            try:
                return self.body(retry.body, value, at.inside(f"@{attempt}", attempt))
            except Faulted as faulted:
                if not faulted.fault["retryable"]:
                    raise
        return self.body(retry.body, value, at.inside(f"@{retry.max_attempts}", retry.max_attempts))

    @meaning.register
    def _(self, timeout: plan.Timeout, value, at):
        if timeout.timeout_ms >= FOREVER_MS:
            return self.body(timeout.body, value, at.inside())
        calls, writes = len(self.calls), len(self.writes)
        try:
            self.body(timeout.body, value, at.inside())
        except Never:
            self.doubt(list(self.calls)[calls:], self.writes[writes:])
            raise Faulted("timeout", True, at.path) from None
        except Abrupt:
            pass
        raise Undecidable

    @meaning.register
    def _(self, until: plan.Until, value, at):
        rounds = 0
        while not self.call(until.when, value, at, f"[{rounds}]"):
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
        strands = [(each.body, item, at.inside(f"[{n}]")) for n, item in enumerate(items)]
        if each.concurrency == 1:
            return [self.body(*strand) for strand in strands]
        return self.side_by_side(strands, lambda end: isinstance(end, Abrupt), each.concurrency)[0]

    @meaning.register
    def _(self, parallel: plan.Parallel, value, at):
        lanes = [(lane.body, value, at.inside(f"/{lane.id}")) for lane in parallel.arms]
        outputs, _ = self.side_by_side(lanes, lambda end: isinstance(end, Abrupt))
        return {lane.id: output for lane, output in zip(parallel.arms, outputs, strict=True)}

    @meaning.register
    def _(self, race: plan.Race, value, at):
        candidates = [(candidate.body, value, at.inside(f"/{candidate.id}")) for candidate in race.arms]
        ends, winner = self.side_by_side(
            candidates, lambda end: race.mode == "first-completed" or not isinstance(end, Faulted)
        )
        if winner is None:
            raise summed_up("all-candidates-failed", at.path, [end.fault for end in ends])
        return {"winner": race.arms[winner].id, "output": ends[winner]}

    @meaning.register
    def _(self, call: plan.CallFlow, value, at):
        called = Evaluation(self.flows, self.flows[call.flow], self.expected, {})
        self.expected.reached[call.profile] += 1
        if call.profile == "InstantCtrlFlow":
            self.calls[at.path] = True
            return called.run(value, at.inside())
        try:
            return called.run(value, Place("", 1))
        except Faulted as faulted:
            raise summed_up("child-failed", at.path, [faulted.fault]) from None

    @meaning.register
    def _(self, end: plan.Return, value, at):
        if end.src:
            raise Returned(self.call(end.src, value, at))
        raise Returned(value if end.value is None else json.loads(end.value))

    @meaning.register
    def _(self, timer: plan.Timer | plan.Delay, value, at):
        if timer.duration_ms >= FOREVER_MS:
            self.expected.hangs |= isinstance(timer, plan.Delay)
            raise Never
        return value

    @meaning.register
    def _(self, job: plan.ExternalJob, value, at):
        config = json.loads(job.config)
        if config.get("answer") == "early":
            self.expected.early_signals[job.signal_key] += 1
            return mixed(job.signal_key)
        if answer := answer_to(config, job.signal_key, at.path):
            if "fault" in answer:
                raise Faulted(answer["fault"]["code"], True, at.path)
            return answer["payload"]
        if job.timeout_ms is None or job.timeout_ms >= FOREVER_MS:
            raise Never
        raise Faulted("timeout", True, at.path)
