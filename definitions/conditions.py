"""Structured conditions, and why one does not hold."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.paths import Missing, Sources, describe, fill, follow
from ctrlflow.definitions.plan import Node
from ctrlflow.definitions.values import encode

_MOST_REASONS = 5


class Check(Node, frozen=True, tag=True):
    value: str  # a reference
    test: str  # a key of TESTS
    operand: Any
    id: str | None = None

    def __str__(self) -> str:
        name = f" #{self.id}" if self.id else ""
        return f"Check{name} {shorten(self.value)} {self.test} {shorten(encode(self.operand).decode())}"


class All(Node, frozen=True, tag=True):
    members: "tuple[Condition, ...]" = ()


class AnyOf(Node, frozen=True, tag=True):
    members: "tuple[Condition, ...]"


class Not(Node, frozen=True, tag=True):
    member: "Condition"


Condition = Check | All | AnyOf | Not


class Test(NamedTuple):
    holds: Callable[[Any, Any], bool]
    # The JSON types that the value and the operand may have. With none, any will do.
    value: tuple[str, ...] = ()
    operand: tuple[str, ...] = ()


def _equal(a: Any, b: Any) -> bool:
    """As JSON has it: Python takes True for 1."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, str):
        return isinstance(part, str) and part in whole
    return any(_equal(member, part) for member in whole)


_NUMBERS = ("a number",), ("a number",)
TESTS = {
    "equals": Test(_equal),
    "in": Test(lambda value, choices: _contains(choices, value), operand=("an array",)),
    "atLeast": Test(operator.ge, *_NUMBERS),
    "atMost": Test(operator.le, *_NUMBERS),
    "above": Test(operator.gt, *_NUMBERS),
    "below": Test(operator.lt, *_NUMBERS),
    "startsWith": Test(str.startswith, ("a string",), ("a string",)),
    "contains": Test(_contains, ("a string", "an array")),
    "exists": Test(lambda _, wanted: bool(wanted), operand=("a boolean",)),
}
_TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "a string", list: "an array"}


def misfit(data: object, wanted: tuple[str, ...]) -> str | None:
    """What it should have been, unless it is."""
    return " or ".join(wanted) if wanted and _TYPES.get(type(data)) not in wanted else None


def why_not(condition: Condition, sources: Sources, limits: Limits) -> str | None:
    """None if it holds."""
    holds, reasons = _judge(condition, sources, limits)
    more = f"; and {len(reasons) - _MOST_REASONS} more" if len(reasons) > _MOST_REASONS else ""
    return None if holds else f"{'; '.join(reasons[:_MOST_REASONS])}{more}."


def _judge(condition: Condition, sources: Sources, limits: Limits) -> tuple[bool, list[str]]:
    """Whether it holds, and the Checks that decided that."""
    if isinstance(condition, Check):
        holds, cause = _check(condition, sources, limits)
        return holds, [f"{condition} is {'true' if holds else 'false'}: {cause}"]
    if isinstance(condition, Not):
        holds, reasons = _judge(condition.member, sources, limits)
        return not holds, [f"Under a Not, {reason}" for reason in reasons]
    decisive, together = isinstance(condition, AnyOf), []
    for member in condition.members:
        holds, reasons = _judge(member, sources, limits)
        if holds == decisive:
            return holds, reasons
        together += reasons
    return not decisive, together


def _check(check: Check, sources: Sources, limits: Limits) -> tuple[bool, str]:
    test = TESTS[check.test]
    try:
        operand = fill(check.operand, sources, limits)
    except CtrlflowError as error:
        return False, error.message.rstrip(".")
    if wanted := misfit(operand, test.operand):
        return False, f"{check.test} is {describe(operand)}, not {wanted}"
    try:
        value = follow(check.value, sources)
    except Missing as cause:
        return check.test == "exists" and not operand, str(cause)
    if wanted := misfit(value, test.value):
        return False, f"the value is {describe(value)}, not {wanted}"
    return test.holds(value, operand), f"the value is {describe(value)}"
