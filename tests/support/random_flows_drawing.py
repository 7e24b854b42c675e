"""Draws the bodies of random flows: any body, or one that succeeds, faults or waits for ever."""

import json
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

from ctrlflow.definitions import plan
from tests.simulation.virtual_time import START_MS
from tests.support.random_steps import HANG
from tests.support.reference_terms import FOREVER_MS

FIELDS = ("a", "b", "c", "d")
DURABLE, INSTANT = "WorkCtrlFlow", "InstantCtrlFlow"
# Into the output of the step `shape`.
KEY, DURATION, DATE = (plan.InputRef(steps) for steps in (("key",), ("times", "0"), ("times", "1")))


class Scope(NamedTuple):
    depth: int  # how many more levels may be nested
    profile: str = DURABLE
    outermost: bool = True  # only its run has an id that a sender knows in advance
    in_handler: bool = False

    @property
    def deeper(self):
        return self._replace(depth=self.depth - 1)


def flow_of(name, body, profile=DURABLE):
    if profile == INSTANT:
        return plan.Plan(name, profile, "1.0.0", tuple(body))
    state = dict.fromkeys(FIELDS, plan.StateField("number"))
    return plan.Plan(name, profile, "1.0.0", tuple(body), state, dict.fromkeys(FIELDS, "0"))


def code(export, **config):
    return plan.Code("steps.py", export, json.dumps(config))


class Draw:
    def __init__(self, random, name, makers):
        self.random = random
        self.flows = {}
        self._name = name
        self._makers = makers
        self._numbers = count(1)

    def id(self, what):
        return f"{what}{next(self._numbers)}"

    def chance(self, share):
        return self.random.random() < share

    def code(self, export, **config):
        """Told to stop, some take `stop_s` over it: less than a grace, more, or longer than the story."""
        if self.chance(0.7 if export == HANG else 0.3):
            config["stop_s"] = self.random.choice((0.05, 0.3, 0.3, 1.0, 1000))
        return code(export, n=self.random.randrange(1000), **config)

    def step(self, export="mix", what="step"):
        return plan.Run(self.id(what), self.code(export))

    def moment(self):
        return self.random.choice((1, 30, 200, 700))

    def shape(self, ms=0):
        """A step whose output has a KEY, a DURATION and a DATE. It may be missing, or its date bad."""
        date = datetime.fromtimestamp(self.date(ms) / 1000, UTC).isoformat()
        shape = self.code("shape", flow=self._name, ms=ms, date="soon" if self.chance(0.1) else date)
        return () if self.chance(0.1) else (plan.Run(self.id("shape"), shape),)

    def date(self, ms):
        return START_MS + ms + self.random.randrange(4000)

    def deadline(self, ms, dated=True):
        """What must come before the statement, and then its duration and its `until`."""
        ways = [(ms, None)] * 4 + [(DURATION, None)] + [(None, self.date(ms)), (None, DATE)] * dated
        duration, until = self.random.choice(ways)
        return self.shape(ms) if DURATION is duration or DATE is until else (), duration, until

    def statements(self, scope, name=None):
        """One statement, after any that it needs."""
        fitting = [m for m in self._makers if m.fits(scope) and name in (None, m.make.__name__)]
        [chosen] = self.random.choices(fitting, [m.weight * (scope.depth if m.nests else 1) for m in fitting])
        made = chosen.make(self, self.id(chosen.make.__name__), scope.deeper)
        return made if isinstance(made, tuple) else (made,)

    def body(self, scope):
        length = self.random.choice((0, 1, 1, 1, 1, 2, 2))
        return tuple(statement for _ in range(length) for statement in self.statements(scope))

    def guarded(self, scope):
        """A body that does not fault."""
        return (self.fallback(self.id("guard"), self.body(scope), (self.step(what="spare"),)),)

    def failing(self, scope):
        return (*self.body(scope), self.step("fail", "fail"))

    def finishing(self, scope):
        """Its last step's result shows that it ran off its end."""
        return (*self.body(scope), self.step(what="last"))

    def calling(self, scope):
        return self.call(self.id("call"), scope, scope.profile, self.finishing), self.step(what="last")

    def endless(self, scope):
        """A body that does some work and then waits for ever, at any depth."""
        id, inner = self.id("endless"), scope.deeper
        ways = [lambda: plan.Run(id, self.code(HANG))] * 3
        if scope.profile == INSTANT:
            ways.append(lambda: plan.Delay(id, FOREVER_MS))
        else:
            ways.append(lambda: plan.Timer(id, FOREVER_MS))
            ways.append(lambda: plan.ExternalJob(id, "job", id, config='{"answer": null}'))
        if scope.depth > 0:
            ways += [
                lambda: self.call(id, inner, self.random.choice((scope.profile, INSTANT)), self.undoable),
                lambda: self.call(id, inner, scope.profile, self.undoable),
                lambda: plan.Parallel(id, self.arms(self.endless(inner), self.guarded(inner))),
                lambda: plan.ForEach(id, self.endless(inner), self.code("items", count=3), 2),
                lambda: plan.Timeout(id, self.endless(inner), FOREVER_MS),
                lambda: self.ensure(id, inner, self.undoable(inner)),
            ]
        return (*(self.guarded(inner) if self.chance(0.35) else ()), self.random.choice(ways)())

    def undoable(self, scope):
        """An endless body, often with something to undo."""
        body = self.endless(scope)
        if self.chance(0.15):
            profile = self.random.choice((scope.profile, INSTANT))
            body = (self.call(self.id("call"), scope.deeper, profile, self.undoable),)
        return (self.ensure(self.id("ensure"), scope.deeper, body),) if self.chance(0.6) else body

    def ensure(self, id, scope, body):
        has_fault, has_cancel = self.random.choice(((1, 1), (1, 1), (1, 1), (1, 0), (0, 1)))
        on_fault = self.handler(scope, "on-fault") if has_fault else None
        on_cancel = self.handler(scope, "on-cancel") if has_cancel else None
        return plan.Ensure(id, body, on_fault, on_cancel, self.random.choice((1, 100, 500, 1500, 1500)))

    def handler(self, scope, name):
        """It begins with a step, which shows that it ran."""
        rests = [lambda _: (), self.finishing, self.failing, self.calling, self.endless]
        [rest] = self.random.choices(rests, (8, 6, 4, 2, 1))
        return (self.step(what=name), *rest(scope._replace(in_handler=True)))

    def arms(self, *bodies, shuffled=False):
        bodies = self.random.sample(bodies, len(bodies)) if shuffled else bodies
        return tuple(plan.Arm(self.id("arm"), body) for body in bodies)

    def fallback(self, id, first, *later, on=tuple):
        strategies = [plan.Strategy(self.id("arm"), body, on()) for body in later]
        return plan.Fallback(id, (plan.Strategy(self.id("arm"), first), *strategies))

    def some(self, makers, scope):
        return [self.random.choice(makers)(scope) for _ in range(self.random.randint(1, 2))]

    def call(self, id, scope, profile, make_body, into=None):
        name = f"{self._name}.{id}"
        self.flows[name] = flow_of(name, make_body(Scope(scope.depth, profile, False)), profile)
        return plan.CallFlow(id, name, profile, into)
