"""Attributes that may hold `fact://` references, and the conditions that are made of them."""

import re
from typing import Any

from ctrlflow.definitions.checking.literal_refs import is_path, strings_in
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.conditions import TESTS, All, AnyOf, Check, Condition, Not, misfit
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.paths import describe, is_reference
from ctrlflow.definitions.values import decode

SCHEMES = ("fact",)

_ATTRIBUTES = ("data", "id", "source", "type", "subject", "time", "specversion", "seq", "depth")
_EXTENSIONS = ("causationid", "traceparent", "datacontenttype", "dataschema", "data_base64")
_LOOKALIKE = re.compile(r"(?<![a-z])facts?(?: ?:/|;?//)", re.IGNORECASE)


def template(reader: Reader, name: str, example: str | None = None) -> dict[str, Any]:
    """The attribute under its name, unless it is absent or wrong. One with an `example` is required."""
    json = reader.json(name) if reader.value(name, example) else None
    if json is None:
        return {}
    data = decode(json)
    for text in strings_in(data):
        _check_reference(text, name, reader)
    return {name: data}


def mentions_fact(text: str) -> bool:
    """Rightly spelt or not."""
    return bool(_LOOKALIKE.search(text))


def all_of(reader: Reader) -> Condition:
    members = _members(reader)
    return members[0] if len(members) == 1 else All(members)


def _members(holder: Reader) -> tuple[Condition, ...]:
    members: list[Condition] = []
    for reader in holder.members(("Check", "All", "Any", "Not"), "invalid-condition"):
        tag = reader.element.tag
        if tag == "Check":
            members.append(_check(reader))
            continue
        members.append(
            AnyOf(_members(reader))
            if tag == "Any"
            else Not(all_of(reader))
            if tag == "Not"
            else all_of(reader)
        )
        if not reader.element.body:
            remedy = f"Write <{tag} [ <Check {{ … }}> ]>."
            reader.report.error(reader.element, "invalid-condition", f"{tag} has nothing in its []", remedy)
    return tuple(members)


def _check(reader: Reader) -> Check:
    example, report = '"fact://data/total"', reader.report
    value = reader.string("value", example, "invalid-fact-ref")
    if value and is_reference(value, SCHEMES):
        _check_reference(value, "value", reader)
    elif value:
        message = f'"{shorten(value)}" names no part of the Fact'
        report.error(reader.place("value"), "invalid-fact-ref", message, f"Write one such as {example}.")
    tests = [test for test in TESTS if reader.has(test)]
    if len(tests) != 1:
        message = f"Check has {' and '.join(tests) or 'no test'}"
        remedy = f"Give each Check one of {', '.join(TESTS)}."
        report.error(reader.element, "invalid-condition", message, remedy)
        return Check("", "", None)
    [test] = tests
    given = template(reader, test)
    operand = given.get(test)
    if given and not is_reference(operand, SCHEMES) and (wanted := misfit(operand, TESTS[test].operand)):
        report.error(
            reader.place(test), "invalid-condition", f"{test} is {describe(operand)}", f"Give {wanted}."
        )
    return Check(value or "", test, operand, reader.element.id)


def _check_reference(text: str, name: str, reader: Reader) -> None:
    place, shown, report = reader.place(name), shorten(text), reader.report
    if not is_reference(text, SCHEMES):
        if _LOOKALIKE.search(text):
            message = f'"{shown}" is plain text here, and reads nothing from the Fact'
            remedy = 'Only a whole "fact://a/b" does. To put text before an id, use idPrefix.'
            report.warning(place, "literal-fact-ref", message, remedy)
        return
    path = text.partition("://")[2]
    steps = path.split("/") if path else []
    if not is_path(text):
        remedy = 'Give keys and indexes with a / between them, as in "fact://data/lines/0/id".'
        report.error(place, "invalid-fact-ref", f'"{shown}" is no path', remedy)
    elif steps and steps[0] not in (*_ATTRIBUTES, *_EXTENSIONS):
        message = f"A Fact has no {shorten(steps[0])}, unless its sender adds that beside its data"
        meant = path.replace(".", "/") if path.startswith("data.") else f"data/{path}"
        remedy = suggest(steps[0], _ATTRIBUTES, f'Did you mean "fact://{shorten(meant)}"?')
        report.warning(place, "unknown-fact-attribute", message, remedy)
