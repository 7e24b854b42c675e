"""Seeded random flows, nested over every statement, each with the one outcome that it may have.

Statements are drawn freely, and drawn again if the reference finds that timing could decide the outcome. So
the losers of a Race, and the body of a Timeout that fires, do real work and then wait for ever, and are
cancelled wherever they happen to be.

To add a statement, write a `@maker` here and its `meaning` in reference.py.
"""

import json
from itertools import count
from typing import NamedTuple

from ctrlflow.definitions import plan
from tests.support.random_steps import HANG
from tests.support.reference import FOREVER_MS, Expected, Undecidable, expect

FIELDS = ("a", "b", "c", "d")
DURABLE, INSTANT = "WorkCtrlFlow", "InstantCtrlFlow"
MAKERS = []


class Case(NamedTuple):
    name: str
    flows: dict[str, plan.Plan]  # with all that it calls
    input: object
    expected: Expected


class Scope(NamedTuple):
    depth: int  # how many more levels may be nested
    profile: str = DURABLE
    outermost: bool = True  # only its run has an id that a sender knows in advance


def random_case(random, name, *, depth=3, length=3, may_hang=True, may_never_end=False):
    """Only the last of the flow's own statements may end it, so that all of them are reached."""
    draw, body, input = Draw(random, name), (), random.randrange(1000)
    while True:
        last = len(body) == length - 1
        statement = draw.statement(Scope(depth))
        closing = (plan.Run("recall", draw.code("recall", fields=random.sample(FIELDS, 2))),) if last else ()
        flows = {**draw.flows, name: flow_of(name, (*body, statement, *closing))}
        try:
            expected = expect(flows, name, input)
        except Undecidable:
            continue
        if expected.hangs and not may_hang:
            continue
        if last and (may_never_end or expected.ending != "never"):
            return Case(name, _called(flows, name), input, expected)
        if expected.ending == "completed" and not _has_return(statement):
            body += (statement,)


def flow_of(name, body, profile=DURABLE):
    if profile == INSTANT:
        return plan.Plan(name, profile, "1.0.0", tuple(body))
    state = dict.fromkeys(FIELDS, plan.StateField("number"))
    return plan.Plan(name, profile, "1.0.0", tuple(body), state, dict.fromkeys(FIELDS, "0"))


def code(export, **config):
    return plan.Code("steps.py", export, json.dumps(config))


def _within(body):
    for statement in body:
        yield statement
        for inner in statement.bodies():
            yield from _within(inner)


def _has_return(statement):
    return any(isinstance(inner, plan.Return) for inner in _within([statement]))


def _called(flows, name):
    found = {name: flows[name]}
    for statement in _within(flows[name].body):
        if isinstance(statement, plan.CallFlow):
            found |= _called(flows, statement.flow)
    return found


class Draw:
    def __init__(self, random, name):
        self.random = random
        self.flows = {}
        self._name = name
        self._numbers = count(1)

    def id(self, what):
        return f"{what}{next(self._numbers)}"

    def code(self, export, **config):
        return code(export, n=self.random.randrange(1000), **config)

    def moment(self):
        return self.random.choice((1, 30, 200, 700))

    def statement(self, scope):
        fitting = [m for m in MAKERS if scope.profile in m.profiles and (scope.depth > 0 or not m.nests)]
        weights = [m.weight * (scope.depth if m.nests else 1) for m in fitting]
        [chosen] = self.random.choices(fitting, weights)
        return chosen.make(self, self.id(chosen.make.__name__), scope._replace(depth=scope.depth - 1))

    def body(self, scope):
        return tuple(self.statement(scope) for _ in range(self.random.choice((0, 1, 1, 1, 1, 2, 2))))

    def guarded(self, scope):
        """A body that does not fault."""
        arms = self.arms(self.body(scope), (plan.Run(self.id("spare"), self.code("mix")),))
        return (plan.Fallback(self.id("guard"), arms),)

    def failing(self, scope):
        return (*self.body(scope), plan.Run(self.id("fail"), self.code("fail")))

    def endless(self, scope):
        """A body that does some work and then waits for ever, at any depth."""
        id, inner = self.id("endless"), scope._replace(depth=scope.depth - 1)
        ways = [lambda: plan.Run(id, code(HANG))]
        if scope.profile == INSTANT:
            ways.append(lambda: plan.Delay(id, FOREVER_MS))
        else:
            ways += [lambda: plan.Timer(id, FOREVER_MS), lambda: plan.ExternalJob(id, "job", id)]
        if scope.depth > 0:
            ways += [
                lambda: self.call(id, inner, scope.profile, self.endless),
                lambda: plan.Parallel(id, self.arms(self.endless(inner), self.guarded(inner))),
                lambda: plan.ForEach(id, self.endless(inner), self.code("items", count=3), 2),
                lambda: plan.Timeout(id, self.endless(inner), FOREVER_MS),
            ]
        return (*(self.guarded(inner) if self.random.random() < 0.5 else ()), self.random.choice(ways)())

    def arms(self, *bodies, shuffled=False):
        bodies = self.random.sample(bodies, len(bodies)) if shuffled else bodies
        return tuple(plan.Arm(self.id("arm"), body) for body in bodies)

    def some(self, makers, scope):
        return [self.random.choice(makers)(scope) for _ in range(self.random.randint(1, 2))]

    def call(self, id, scope, profile, make_body):
        name = f"{self._name}.{id}"
        self.flows[name] = flow_of(name, make_body(Scope(scope.depth, profile, False)), profile)
        return plan.CallFlow(id, name, profile)


class Maker(NamedTuple):
    make: object
    weight: float
    nests: bool
    profiles: tuple[str, ...]


def maker(weight, *, nests=False, profiles=(DURABLE, INSTANT)):
    return lambda make: MAKERS.append(Maker(make, weight, nests, profiles))


@maker(5)
def run(draw, id, scope):
    return plan.Run(id, draw.code(draw.random.choice(("mix", "mix", "mix", "inflate", "flaky", "fail"))))


@maker(3, profiles=(DURABLE,))
def tally(draw, id, scope):
    return plan.Run(id, draw.code("tally", field=draw.random.choice(FIELDS)))


@maker(1)
def require(draw, id, scope):
    return plan.Require(id, draw.code("toss", percent=75))


@maker(0.6)
def end(draw, id, scope):
    return plan.Return(id, **draw.random.choice(({}, {"value": f'"{id}"'}, {"src": draw.code("mix")})))


@maker(2)
def pause(draw, id, scope):
    return (plan.Timer if scope.profile == DURABLE else plan.Delay)(id, draw.moment() - 1)


@maker(3, profiles=(DURABLE,))
def job(draw, id, scope):
    answer = draw.random.choice(("payload", "early" if scope.outermost else "payload", "fault", None))
    timeout_ms = draw.random.choice((None, FOREVER_MS)) if answer else draw.moment()
    return plan.ExternalJob(id, "job", id, timeout_ms, json.dumps({"answer": answer}))


@maker(1, nests=True)
def choice(draw, id, scope):
    branches = tuple(
        plan.Branch(draw.id("branch"), body, draw.code("toss", percent=50))
        for body in draw.some([draw.body], scope)
    )
    return plan.If(id, branches, draw.body(scope))


@maker(1, nests=True)
def fallback(draw, id, scope):
    return plan.Fallback(id, draw.arms(*draw.some([draw.body, draw.failing], scope), draw.body(scope)))


@maker(1, nests=True)
def retry(draw, id, scope):
    body = (*draw.body(scope), plan.Run(draw.id("flaky"), draw.code("flaky")))
    backoff_ms, jitter = draw.random.choice((0, draw.moment())), draw.random.choice((0.0, 0.5))
    return plan.Retry(id, body, draw.random.randint(1, 3), backoff_ms, 1.5, None, jitter)


@maker(1.5, nests=True)
def timeout(draw, id, scope):
    if draw.random.random() < 0.3:
        return plan.Timeout(id, draw.body(scope), FOREVER_MS)
    firing = plan.Timeout(id, draw.endless(scope), draw.moment())
    if draw.random.random() < 0.3:
        return firing
    return plan.Fallback(draw.id("guard"), draw.arms((firing,), draw.body(scope)))


@maker(1, nests=True)
def until(draw, id, scope):
    on_exhausted = draw.random.choice(("fail", "complete"))
    return plan.Until(
        id, draw.body(scope), draw.code("toss", percent=30), draw.random.randint(1, 3), on_exhausted
    )


@maker(1.5, nests=True)
def each(draw, id, scope):
    body = draw.random.choice((draw.body, draw.guarded))(scope)
    selector = draw.code("items", count=draw.random.randint(0, 4))
    return plan.ForEach(id, body, selector, draw.random.randint(1, 3), draw.random.choice((None, None, 3)))


@maker(1.5, nests=True)
def parallel(draw, id, scope):
    if draw.random.random() < 0.3:
        lanes = [draw.failing(scope), *draw.some([draw.endless, draw.guarded], scope)]
    else:
        lanes = [draw.body(scope), *draw.some([draw.body, draw.guarded], scope)]
    return plan.Parallel(id, draw.arms(*lanes, shuffled=True))


@maker(1.5, nests=True)
def race(draw, id, scope):
    mode = draw.random.choice(("first-success", "first-completed"))
    losers = draw.some([draw.endless, draw.failing] if mode == "first-success" else [draw.endless], scope)
    return plan.Race(id, draw.arms(draw.body(scope), *losers, shuffled=True), mode)


@maker(1.5, nests=True, profiles=(DURABLE,))
def child(draw, id, scope):
    return draw.call(id, scope, DURABLE, draw.body)


@maker(0.7, nests=True)
def instant(draw, id, scope):
    return draw.call(id, scope, INSTANT, draw.body)
