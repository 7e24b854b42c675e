"""Seeded random flows, nested over every statement, each with the one outcome that it may have.

Statements are drawn freely, and drawn again if the reference finds that timing could decide the outcome. So
the losers of a Race, and the body of a Timeout that fires, do real work and then wait for ever, and are
cancelled wherever they happen to be.

To add a statement, write a `@maker` in random_flows_makers.py and its `meaning` in reference.py.
"""

from typing import NamedTuple

from ctrlflow.definitions import plan
from tests.support.random_flows_drawing import FIELDS, Draw, Scope, code, flow_of
from tests.support.random_flows_makers import MAKERS
from tests.support.reference import MOST_STATEMENTS, expect
from tests.support.reference_terms import Expected, Undecidable

__all__ = ["CANCELLERS", "Case", "case_cancelled_by", "code", "flow_of", "random_case"]

# Each way of cancelling an Ensure, with the maker that most often brings it about.
CANCELLERS = {
    "cancel": "linger",
    "Timeout": "timeout",
    "Race": "race",
    "lane": "parallel",
    "item": "odd_item",
    "Return": "leave",
    "Restart": "leave",
}


class Case(NamedTuple):
    name: str
    flows: dict[str, plan.Plan]  # with all that it calls
    input: object
    expected: Expected


def random_case(random, name, *, depth=3, length=3, may_hang=True, may_never_end=False, maker=None):
    """Only the last of the flow's own statements may end it, so that all of them are reached."""
    draw, body, input, drawn = Draw(random, name, MAKERS), (), random.randrange(1000), 0
    while True:
        last = drawn == length - 1
        more = draw.statements(Scope(depth), maker)
        closing = (plan.Run("recall", draw.code("recall", fields=random.sample(FIELDS, 2))),) if last else ()
        flows = {**draw.flows, name: flow_of(name, (*body, *more, *closing))}
        try:
            expected = expect(flows, name, input)
        except Undecidable:
            continue
        if expected.hangs and not may_hang:
            continue
        if last and (may_never_end or expected.ending != "never"):
            return Case(name, _called(flows, name), input, expected)
        leaves_room = expected.reached.total() <= MOST_STATEMENTS - 10  # or no last one could ever be drawn
        if expected.ending == "completed" and leaves_room and not _may_end(more):
            body, drawn = body + more, drawn + 1


def case_cancelled_by(random, name, canceller, may_hang=True):
    """A short flow with an OnCancel for that canceller, which chance alone would seldom give."""
    while True:
        case = random_case(
            random,
            name,
            depth=2,
            length=1,
            may_hang=may_hang,
            may_never_end=True,
            maker=CANCELLERS[canceller],
        )
        if any(
            (ensure.cancelled_by or "cancel") == canceller
            for ensure in case.expected.ensures
            if ensure.left_alone == "waits" and "cancel" in ensure.handlers and not ensure.at.shield
        ):
            return case


def _within(body):
    for statement in body:
        yield statement
        for inner in statement.bodies():
            yield from _within(inner)


def _may_end(body):
    return any(isinstance(inner, plan.Return | plan.Restart) for inner in _within(body))


def _called(flows, name):
    found = {name: flows[name]}
    for statement in _within(flows[name].body):
        if isinstance(statement, plan.CallFlow):
            found |= _called(flows, statement.flow)
    return found
