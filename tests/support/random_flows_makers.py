"""How each statement of a random flow is drawn, and how often."""

import json
from typing import NamedTuple

from ctrlflow.definitions import plan
from tests.support.random_flows_drawing import DURABLE, FIELDS, INSTANT, KEY
from tests.support.random_steps import HANG
from tests.support.reference_terms import FOREVER_MS, LIMIT

CODES = ("timeout", "code-error", "busy", "child-failed", "requirement-failed", "invalid-input-ref")
MAKERS = []


class Maker(NamedTuple):
    make: object
    weight: float
    nests: bool = False
    durable: bool = False  # an instant flow may not have it
    ends: bool = False  # nor may a handler

    def fits(self, scope):
        return not (
            (self.nests and scope.depth <= 0)
            or (self.durable and scope.profile == INSTANT)
            or (self.ends and scope.in_handler)
        )


def maker(weight, **traits):
    def register(make):
        MAKERS.append(Maker(make, weight, **traits))
        return make

    return register


def _caught(draw, scope, body):
    """Mostly inside a Fallback, so that the flow goes on after its fault."""
    return body if draw.chance(0.3) else draw.fallback(draw.id("guard"), body, draw.body(scope))


@maker(5)
def run(draw, id, scope):
    return plan.Run(id, draw.code(draw.random.choice(("mix", "mix", "mix", "inflate", "flaky", "fail"))))


@maker(3, durable=True)
def tally(draw, id, scope):
    return plan.Run(id, draw.code("tally", field=draw.random.choice(FIELDS)))


@maker(2, durable=True)
def limited(draw, id, scope):
    if draw.chance(0.25):  # any other step that hangs could keep its slot from the one that would cancel it
        hanging = plan.Run(draw.id("hang"), draw.code(HANG), LIMIT)
        hurried = plan.Timeout(draw.id("timeout"), (hanging,), draw.moment())
        return _caught(draw, scope, (plan.Retry(id, (hurried,), draw.random.randint(1, 3)),))
    export = draw.random.choice(("mix", "mix", "mix", "flaky"))
    return plan.Run(id, draw.code(export), "unset" if draw.chance(0.1) else LIMIT)


@maker(1)
def require(draw, id, scope):
    return plan.Require(id, draw.code("toss", percent=75))


@maker(0.6, ends=True)
def end(draw, id, scope):
    ending = draw.random.choice(({}, {"value": f'"{id}"'}, {"src": draw.code("mix")}))
    return draw.step(what="last"), plan.Return(id, **ending)


@maker(1.5, durable=True, ends=True)
def restart(draw, id, scope):
    again = (draw.step(what="last"), plan.Restart(id))
    return plan.If(draw.id("choice"), (plan.Branch(draw.id("branch"), again, draw.code("toss", percent=60)),))


@maker(2)
def pause(draw, id, scope):
    before, duration, until = draw.deadline(draw.moment() - 1, dated=scope.profile == DURABLE)
    return *before, plan.Timer(id, duration, until) if scope.profile == DURABLE else plan.Delay(id, duration)


@maker(3, durable=True)
def job(draw, id, scope):
    answer = draw.random.choice(("payload", "early" if scope.outermost else "payload", "fault", None))
    return _job(draw, id, answer, KEY if draw.chance(0.2) else id)


@maker(2, durable=True)
def callback(draw, id, scope):
    answer = draw.random.choice(("callback", "callback", "early-callback", "early-callback", "fault", None))
    return _job(draw, id, answer, KEY, correlate=True)


@maker(0.8, durable=True)
def reclaim(draw, id, scope):
    """A key is claimed again straight after the fork that had claimed it was cut."""
    first = plan.ExternalJob(draw.id("claim"), "job", KEY, config='{"answer": null}', correlate=True)
    again = plan.ExternalJob(draw.id("claim"), "job", KEY, 700, '{"answer": null, "again": true}', None, True)
    if draw.chance(0.5):
        cut = plan.Parallel(id, draw.arms((first,), (draw.step("fail", "fail"),), shuffled=True))
    else:
        cut = plan.Timeout(id, (plan.Parallel(draw.id("parallel"), draw.arms((first,), ())),), draw.moment())
    return *draw.shape(), draw.fallback(draw.id("guard"), (cut,), (again,), (draw.step(),))


def _job(draw, id, answer, key, correlate=False):
    ms, into = FOREVER_MS if answer else draw.moment(), "answer" if draw.chance(0.25) else None
    before, duration, until = ((), None, None) if answer and draw.chance(0.5) else draw.deadline(ms)
    if key is KEY or into:
        before = draw.shape(ms)
    config = json.dumps({"answer": answer})
    return *before, plan.ExternalJob(id, "job", key, duration, config, until, correlate, into)


@maker(1, nests=True)
def choice(draw, id, scope):
    branches = tuple(
        plan.Branch(draw.id("branch"), body, draw.code("toss", percent=50))
        for body in draw.some([draw.body], scope)
    )
    return plan.If(id, branches, draw.body(scope))


@maker(1.6, nests=True)
def fallback(draw, id, scope):
    def flaky(scope):
        return (*draw.body(scope), draw.step(draw.random.choice(("flaky", "busy"))))

    def on():
        return tuple(draw.random.sample(CODES, 4)) if draw.chance(0.6) else ()

    return draw.fallback(
        id, *draw.some([draw.body, draw.failing, flaky, flaky], scope), draw.body(scope), on=on
    )


@maker(2.5, nests=True)
def ensure(draw, id, scope):
    body = draw.random.choice((draw.finishing, draw.failing))(scope)
    if scope.depth > 0 and draw.chance(0.3):
        body = (*draw.body(scope), draw.ensure(draw.id("ensure"), scope.deeper, body), draw.step(what="last"))
    return _caught(draw, scope, (draw.ensure(id, scope, body),))


def _undone_or_kept(draw, scope, flaky):
    """An Ensure that the next attempt enters again, after it has faulted, been cancelled or finished."""
    profile = draw.random.choice((scope.profile, scope.profile, INSTANT))
    way, called = draw.random.choice(("faults", "is cancelled", "finishes")), draw.chance(0.5)

    def ensured(inner):
        make = {"faults": draw.failing, "is cancelled": draw.endless, "finishes": draw.finishing}[way]
        return (draw.ensure(draw.id("ensure"), inner, (draw.step(), *make(inner))),)

    body = (draw.call(draw.id("call"), scope, profile, ensured),) if called else ensured(scope)
    return (plan.Timeout(draw.id("timeout"), body, 700) if way == "is cancelled" else body[0]), flaky


@maker(1.6, nests=True)
def retry(draw, id, scope):
    body = (*draw.body(scope), draw.step("busy" if (told := draw.chance(0.4)) else "flaky", "flaky"))
    if draw.chance(0.6):
        body = _undone_or_kept(draw, scope, body[-1])
    backoff_ms = FOREVER_MS if told else draw.random.choice((0, draw.moment()))
    return plan.Retry(
        id, body, draw.random.randint(1, 3), backoff_ms, 1.5, None, draw.random.choice((0, 0.5))
    )


@maker(1.5, nests=True)
def timeout(draw, id, scope):
    fires = draw.chance(0.7)
    before, duration, until = draw.deadline(draw.moment() if fires else FOREVER_MS, scope.profile == DURABLE)
    body = (*before, plan.Timeout(id, (draw.undoable if fires else draw.body)(scope), duration, until))
    return _caught(draw, scope, body) if fires else body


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


@maker(1.3, nests=True)
def odd_item(draw, id, scope):
    """Some items fail, and the others wait."""
    failing = plan.Branch(draw.id("branch"), draw.failing(scope), draw.code("toss", percent=35))
    body = (plan.If(draw.id("choice"), (failing,), draw.undoable(scope)),)
    return _caught(draw, scope, (plan.ForEach(id, body, draw.code("items", count=3), 3),))


@maker(2, nests=True)
def parallel(draw, id, scope):
    if draw.chance(0.5):
        lanes = [draw.failing(scope), *draw.some([draw.undoable, draw.undoable, draw.guarded], scope)]
        return _caught(draw, scope, (plan.Parallel(id, draw.arms(*lanes, shuffled=True)),))
    lanes = [draw.body(scope), *draw.some([draw.body, draw.guarded], scope)]
    return plan.Parallel(id, draw.arms(*lanes, shuffled=True))


@maker(2, nests=True, ends=True)
def leave(draw, id, scope):
    """One lane ends the flow or its generation, while the other waits."""
    leaving = end(draw, draw.id("end"), scope)
    if scope.profile == DURABLE and draw.chance(0.8):
        leaving = (restart(draw, draw.id("restart"), scope), *leaving)
    lanes = plan.Parallel(id, draw.arms(leaving, draw.undoable(scope), shuffled=True))
    return draw.ensure(draw.id("ensure"), scope.deeper, (lanes,)) if draw.chance(0.4) else lanes


@maker(1.5, nests=True)
def race(draw, id, scope):
    mode = draw.random.choice(("first-success", "first-completed"))
    losers = draw.some([draw.undoable, draw.failing] if mode == "first-success" else [draw.undoable], scope)
    return plan.Race(id, draw.arms(draw.body(scope), *losers, shuffled=True), mode)


@maker(0.5, nests=True)
def hedge(draw, id, scope):
    """A called flow completes while its Race's loser is still stopping, and then the caller faults."""

    def racing(inner):
        arms = draw.arms((draw.step(),), (draw.step(HANG),))
        return (plan.Race(draw.id("race"), arms, "first-completed"), *draw.body(inner))

    call = draw.call(draw.id("call"), scope, draw.random.choice((scope.profile, INSTANT)), racing)
    return _caught(draw, scope, (draw.ensure(id, scope, (call, draw.step("fail", "fail"))),))


@maker(0.8, nests=True)
def linger(draw, id, scope):
    """Unless something around it ends it, a sender must."""
    return draw.undoable(scope)


@maker(1.5, nests=True, durable=True)
def child(draw, id, scope):
    return _call(draw, id, scope, DURABLE)


@maker(0.7, nests=True)
def instant(draw, id, scope):
    return _call(draw, id, scope, INSTANT)


def _call(draw, id, scope, profile):
    into = "result" if draw.chance(0.3) else None
    return *(draw.shape() if into else ()), draw.call(id, scope, profile, draw.body, into)
