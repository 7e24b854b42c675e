"""The reference's rules for values from the data: `input://`, `until` and `into`."""

from datetime import datetime

from ctrlflow.definitions import plan
from tests.simulation.virtual_time import START_MS
from tests.support.reference_terms import FOREVER_MS, Faulted


def read(evaluation, attribute, value, at):
    if not isinstance(attribute, plan.InputRef):
        return attribute
    try:
        for step in attribute.steps:
            value = value[int(step) if isinstance(value, list) else step]
    except (LookupError, TypeError, ValueError):
        raise _invalid(evaluation, at) from None
    evaluation.uses("input://")
    return value


def is_far_off(evaluation, duration, until, value, at, least_ms=1):
    """Whether the deadline, if there is one, lies beyond all that happens."""
    if until is None:
        duration = read(evaluation, duration, value, at)
        if duration is not None and duration < least_ms:
            raise _invalid(evaluation, at)
        return duration is None or duration >= FOREVER_MS
    evaluation.uses("until")
    if isinstance(until := read(evaluation, until, value, at), str):
        try:
            until = datetime.fromisoformat(until).timestamp() * 1000
        except ValueError:
            raise _invalid(evaluation, at) from None
    return until >= START_MS + FOREVER_MS


def require_object(evaluation, into, value, at):
    if into and not isinstance(value, dict):
        evaluation.uses("input-not-object")
        raise Faulted("input-not-object", False, at.path)
    evaluation.uses("into", into)


def placed(result, into, value):
    return value | {into: result} if into else result


def _invalid(evaluation, at):
    evaluation.uses("invalid-input-ref")
    return Faulted("invalid-input-ref", False, at.path)
