"""Reads conditions: an Automation's When, and a Transition's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ctrlflow.definitions.checking.literal_refs import strings_in
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.conditions import TESTS, All, AnyOf, Check, Condition, Not, misfit
from ctrlflow.definitions.diagnostics import Place, shorten
from ctrlflow.definitions.paths import describe, is_reference
from ctrlflow.definitions.values import decode


class Vocabulary(NamedTuple):
    """What references may name."""

    schemes: tuple[str, ...]
    whole: str
    example: str
    code: str
    check: Callable[[str, str, Reader], None]  # is given each string, and the attribute that holds it
    note: Callable[[Check, Place], None] = lambda check, place: None  # is given each whole Check

    def template(self, reader: Reader, name: str, example: str | None = None) -> dict[str, Any]:
        """The attribute under its name, unless it is absent or wrong. One with an `example` is required."""
        json = reader.json(name) if reader.value(name, example) else None
        if json is None:
            return {}
        data = decode(json)
        for text in strings_in(data):
            self.check(text, name, reader)
        return {name: data}


def when_of(holder: Reader, words: Vocabulary) -> Condition:
    element = holder.child("When")
    if element is None:
        return All()
    when = holder.reader(element)
    condition = _all_of(when, words)
    if not element.body:
        remedy = "Write <When [ <Check { … }> ]>, or remove it."
        holder.report.error(element, "invalid-condition", "When has nothing in its []", remedy)
    when.finish()
    return condition


def _all_of(reader: Reader, words: Vocabulary) -> Condition:
    members = _members(reader, words)
    return members[0] if len(members) == 1 else All(members)


def _members(holder: Reader, words: Vocabulary) -> tuple[Condition, ...]:
    members: list[Condition] = []
    for reader in holder.members(("Check", "All", "Any", "Not"), "invalid-condition"):
        tag = reader.element.tag
        if tag == "Check":
            members.append(_check(reader, words))
            continue
        members.append(
            AnyOf(_members(reader, words))
            if tag == "Any"
            else Not(_all_of(reader, words))
            if tag == "Not"
            else _all_of(reader, words)
        )
        if not reader.element.body:
            remedy = f"Write <{tag} [ <Check {{ … }}> ]>."
            reader.report.error(reader.element, "invalid-condition", f"{tag} has nothing in its []", remedy)
    return tuple(members)


def _check(reader: Reader, words: Vocabulary) -> Check:
    example, report = words.example, reader.report
    value = reader.string("value", example, words.code)
    if value and is_reference(value, words.schemes):
        words.check(value, "value", reader)
    elif value:
        message = f'"{shorten(value)}" names no part of {words.whole}'
        report.error(reader.place("value"), words.code, message, f"Write one such as {example}.")
    tests = [test for test in TESTS if reader.has(test)]
    if len(tests) != 1:
        message = f"Check has {' and '.join(tests) or 'no test'}"
        remedy = f"Give each Check one of {', '.join(TESTS)}."
        report.error(reader.element, "invalid-condition", message, remedy)
        return Check("", "", None)
    [test] = tests
    given = words.template(reader, test)
    operand = given.get(test)
    if (
        given
        and not is_reference(operand, words.schemes)
        and (wanted := misfit(operand, TESTS[test].operand))
    ):
        report.error(
            reader.place(test), "invalid-condition", f"{test} is {describe(operand)}", f"Give {wanted}."
        )
    words.note(check := Check(value or "", test, operand, reader.element.id), reader.element)
    return check
