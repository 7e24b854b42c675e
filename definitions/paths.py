"""References such as `fact://data/total`, which name a part of some JSON data."""

from collections.abc import Mapping, Sequence
from typing import Any

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.values import encode, too_large

Sources = Mapping[str, Any]  # the data that each scheme names

_LONGEST_INDEX = 18
_LARGEST_EXACT = 2**53  # past it, a number with a fraction or an exponent has lost digits


class Missing(Exception):
    """A path leads nowhere. The message says where it stops."""


def find(data: Any, steps: Sequence[str], whole: str) -> Any:
    """`whole` is what to call the data."""
    for depth, step in enumerate(steps):
        is_index = step.isascii() and step.isdecimal() and len(step) <= _LONGEST_INDEX
        if isinstance(data, dict) and step in data:
            data = data[step]
        elif isinstance(data, list) and is_index and int(step) < len(data):
            data = data[int(step)]
        else:
            holder = shorten("/".join(steps[:depth])) or whole
            raise Missing(f"{holder} is {describe(data)}, which has no {shorten(step)!r}")
    return data


def follow(reference: str, sources: Sources) -> Any:
    scheme, _, path = reference.partition("://")
    try:
        return find(sources[scheme], path.split("/") if path else (), f"the {scheme.title()}")
    except Missing as cause:
        raise Missing(f"{shorten(reference)} is missing: {cause}") from None


def fill(template: Any, sources: Sources, limits: Limits) -> Any:
    """With each whole string that is a reference replaced. What replaces one is never read as another."""
    size = 0

    def filled(part: Any) -> Any:
        nonlocal size
        if isinstance(part, dict):
            return {key: filled(member) for key, member in part.items()}
        if isinstance(part, list):
            return [filled(member) for member in part]
        if not is_reference(part, sources):
            return part
        found = follow(part, sources)
        if (size := size + len(encode(found))) > limits.max_value_bytes:
            raise too_large("With its references replaced, the value", size, limits)
        return found

    try:
        return filled(template)
    except Missing as cause:
        message = f"{cause}. Correct the path, or add a Check that it exists."
        raise CtrlflowError("invalid-fact-ref", message) from None


def is_reference(part: object, schemes: Sources | Sequence[str]) -> bool:
    return isinstance(part, str) and "://" in part and part.partition("://")[0] in schemes


def whole_number(found: object) -> int | None:
    if isinstance(found, float) and found.is_integer() and abs(found) < _LARGEST_EXACT:
        return int(found)
    return found if isinstance(found, int) and not isinstance(found, bool) else None


def describe(found: object) -> str:
    if isinstance(found, dict):
        return f"an object with the keys {shorten(', '.join(found))}" if found else "an empty object"
    if isinstance(found, list):
        return f"an array of {len(found):,}"
    return shorten(encode(found).decode())
