"""Reads one element. What its checker never asks for is what the element does not take."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from ctrlflow.definitions.checking.config import Resolver, report_bare_word
from ctrlflow.definitions.checking.literal_refs import is_path, looks_like_input_ref, report_literal_input_ref
from ctrlflow.definitions.diagnostics import Place, Report, shorten, suggest
from ctrlflow.definitions.plan import LEAST_PERIOD_MS, MAX_DURATION_MS, InputRef
from ctrlflow.definitions.xnl.tree import Element, List, Pair, Scalar, Value, Word, describe

# The largest integer that every JSON reader keeps exact.
MAX_COUNT = 2**53 - 1

_INPUT = "input://"
_MAX_LISTED = 20
_NOTES = ("title", "description", "status")  # for people and editors, on any element
_FORBIDDEN = {
    "expr": ("expr-forbidden", "XNL has no expressions", "Write a function, and name it in src or when."),
    "assignTo": (
        "assign-to-forbidden",
        "assignTo is no longer part of the language",
        "A statement's output is the next one's input. To keep a value, write it to runtime.state.",
    ),
}
_LEGACY_TAGS = {
    "Tree": "Put the statements directly in the root's [].",
    "CtrlFlow": "Make the root an InstantCtrlFlow or a WorkCtrlFlow.",
    "Sequence": "Put its statements directly in the enclosing [], which runs them in order.",
    "Selector": "Use Fallback to try alternatives, or If to choose one.",
    "Hooks": "Put a Run before and after the step.",
    "Condition": "Use Require, or the when of a Branch.",
    **dict.fromkeys(("Action", "ActionType", "ActionTypes"), "Use Run, and name a function in its src."),
}

Choice = TypeVar("Choice", bound=str)


class Reader:
    """A getter reports a bad value and gives None, so that checking goes on."""

    def __init__(self, element: Element, resolver: Resolver, report: Report) -> None:
        self.element = element
        self.report = report
        self._resolver = resolver
        self._attributes: dict[str, None] = {}  # a set that keeps its order
        self._children: set[str] = set()
        self._takes_body = False

    def reader(self, element: Element) -> "Reader":
        return type(self)(element, self._resolver, self.report)

    def has(self, name: str) -> bool:
        self.allow(name)
        return name in self.element.attributes

    def allow(self, *names: str) -> None:
        self._attributes.update(dict.fromkeys(names))

    def place(self, name: str) -> Place:
        pair = self.element.attributes.get(name)
        return pair.value if pair else self.element

    def value(self, name: str, example: str | None = None) -> Value | None:
        """The attribute, with a reference followed. One with an `example` is required."""
        if self.has(name):
            return self._resolver.follow(self.element.attributes[name].value)
        if example:
            message = f"{self.element.tag} has no {name}"
            self.report.error(self.element, "missing-attribute", message, f"Add {{ {name} = {example} }}.")
        return None

    def string(self, name: str, example: str | None = None, code: str = "invalid-attribute") -> str | None:
        value = self.value(name, example)
        if isinstance(value, Scalar) and isinstance(value.value, str) and value.value:
            return value.value
        if isinstance(value, Word):
            report_bare_word(value, self.report)
        elif value:
            self._refuse(name, value, code, "a string that is not empty")
        return None

    def text_of(self, what: str, written: Value, example: str, code: str) -> str | None:
        """As `string`, for a value within an attribute."""
        value = self._resolver.follow(written)
        if isinstance(value, Scalar) and isinstance(value.value, str) and value.value:
            return value.value
        if isinstance(value, Word):
            report_bare_word(value, self.report)
        elif value:
            self.report.error(written, code, f"{what} is {describe(value)}", f"Write {example}.")
        return None

    def literal(self, name: str, example: str | None = None) -> str | None:
        """A string that is used as it stands, though its author may have meant `input://`."""
        text = self.string(name, example)
        if text and looks_like_input_ref(text):
            report_literal_input_ref(self.place(name), text, self.report)
        return text

    def strings(self, name: str, example: str) -> tuple[str, ...]:
        """A list of them that is not empty, or one alone."""
        texts = self.texts(name, example)
        for text in texts:
            if looks_like_input_ref(str(text.value)):
                report_literal_input_ref(text, str(text.value), self.report)
        return tuple(str(text.value) for text in texts)

    def texts(self, name: str, example: str) -> list[Scalar]:
        """As `strings`, each at the place where it is written."""
        value, found = self.value(name), []
        for item in value.items if isinstance(value, List) and value.items else filter(None, [value]):
            text = self._resolver.follow(item)
            if isinstance(text, Scalar) and isinstance(text.value, str) and text.value:
                found.append(Scalar(item.source, item.offset, text.value))
            elif isinstance(text, Word):
                report_bare_word(text, self.report)
            elif text:
                self._refuse(name, text, "invalid-attribute", f"one or more strings, as in {example}")
        return found

    def flag(self, name: str) -> bool:
        value = self.value(name)
        if isinstance(value, Scalar) and isinstance(value.value, bool):
            return value.value
        if value:
            self._refuse(name, value, "invalid-attribute", "true or false")
        return False

    def input_ref(self, name: str) -> InputRef | None:
        """None if the attribute is anything else, which another getter then reads."""
        return self.as_input_ref(name, self.value(name))

    def as_input_ref(self, name: str, value: Value | None) -> InputRef | None:
        if not (
            isinstance(value, Scalar) and isinstance(value.value, str) and value.value.startswith(_INPUT)
        ):
            return None
        path = value.value.removeprefix(_INPUT)
        steps = tuple(path.split("/")) if path else ()
        if not is_path(value.value):
            wanted = 'keys and indexes with a / between them, as in "input://lines/0/id"'
            self._refuse(name, value, "invalid-input-ref", wanted)
        return InputRef(steps)

    def choice(
        self,
        name: str,
        choices: tuple[Choice, ...],
        code: str = "invalid-attribute",
        *,
        required: bool = False,
    ) -> Choice:
        """The first choice is the default."""
        options = " or ".join(f'"{choice}"' for choice in choices)
        value = self.value(name, options if required else None)
        for choice in choices:
            if isinstance(value, Scalar) and value.value == choice:
                return choice
        if isinstance(value, Word) and value.text in choices:
            report_bare_word(value, self.report)
        elif value:
            self._refuse(name, value, code, options)
        return choices[0]

    def count(self, name: str, example: str | None = None) -> int | None:
        return self._integer(name, example, 1, MAX_COUNT, "invalid-positive-integer", "a whole number")

    def duration(self, name: str, example: str | None = None) -> int | None:
        return self._integer(name, example, 0, MAX_DURATION_MS, "invalid-duration", "whole milliseconds")

    def timeout(self, name: str, example: str | None = None) -> int | None:
        return self._integer(name, example, 1, MAX_DURATION_MS, "invalid-timeout", "whole milliseconds")

    def period(self, name: str) -> int | None:
        return self._integer(
            name, None, LEAST_PERIOD_MS, MAX_DURATION_MS, "invalid-duration", "whole milliseconds"
        )

    def number(self, name: str, least: int, most: int) -> float | None:
        value = self.value(name)
        number = _number(value)
        if number is not None and least <= number <= most:
            return float(number)
        if value:
            self._refuse(name, value, "invalid-attribute", f"a number from {least} to {most}")
        return None

    def json(self, name: str, reads_input: bool = False) -> str | None:
        return (
            self._resolver.json(self.element.attributes[name].value, reads_input) if self.has(name) else None
        )

    def child(self, tag: str) -> Element | None:
        self._children.add(tag)
        return self.element.children.get(tag)

    def body(self) -> list[Value]:
        self._takes_body = True
        return self.element.body

    def members(self, tags: tuple[str, ...], code: str) -> "Iterator[Reader]":
        """The body's elements, which must have one of `tags`. Each is finished once it has been read."""
        for item in self.body():
            if isinstance(item, Element) and item.tag in tags:
                member = self.reader(item)
                yield member
                member.finish()
            elif not report_legacy(item, self.report):
                message = f"{self.element.tag} cannot hold {describe(item)} in its []"
                self.report.error(item, code, message, f"Write <{tags[0]} #id …> here.")

    def finish(self, *, metadata: tuple[str, ...] = (), any_attribute: bool = False) -> None:
        """Report whatever was not asked for."""
        element = self.element
        for pair in element.metadata.values():
            if pair.key not in metadata:
                self._unknown(pair, metadata)
        for pair in element.attributes.values():
            if not any_attribute and pair.key not in self._attributes:
                self._unknown(pair, metadata)
        for tag, child in element.children.items():
            if tag not in self._children and not report_legacy(child, self.report):
                self._unknown_child(child)
        if element.text is not None or (element.body and not self._takes_body):
            what, place = ("text", element) if element.text is not None else ("[] body", element.body[0])
            remedy = "Remove it, or move it to an element that takes one."
            self.report.error(place, "unexpected-body", f"{element.tag} takes no {what}", remedy)

    def _unknown_child(self, child: Element) -> None:
        remedy = "Move it into [], or remove it." if self._takes_body else "Remove it."
        message = f"{self.element.tag} takes no {shorten(child.tag)} in its (), so this is ignored"
        self.report.warning(child, "unknown-child", message, suggest(child.tag, self._children, remedy))

    def _unknown(self, pair: Pair, metadata: tuple[str, ...]) -> None:
        key, tag = shorten(pair.key), self.element.tag
        if key in _FORBIDDEN:
            self.report.error(pair, *_FORBIDDEN[key])
        elif key in self._attributes or key in metadata:
            remedy = "Move it out of {}, to just after the id." if key in metadata else "Move it into {}."
            self._ignore(pair, f"{key} is ignored in this position", remedy)
        elif key not in _NOTES:
            known = [*map(shorten, islice(self._attributes, _MAX_LISTED)), *metadata]
            remedy = suggest(key, known, f"Remove it. {tag} takes {', '.join(known) or 'none'}.")
            message = f"{tag} has no attribute {key}, so this is ignored"
            self._ignore(pair, message, remedy)

    def _ignore(self, pair: Pair, cause: str, remedy: str) -> None:
        self.report.warning(pair, "unknown-attribute", cause, remedy)

    def _integer(
        self, name: str, example: str | None, least: int, most: int, code: str, unit: str
    ) -> int | None:
        value = self.value(name, example)
        number = _number(value)
        if number is not None and least <= number <= most and number == int(number):
            return int(number)
        if value:
            self._refuse(name, value, code, f"{unit} from {least} to {most:,}")
        return None

    def _refuse(self, name: str, value: Value, code: str, wanted: str) -> None:
        found = describe(value)
        if isinstance(value, Scalar) and isinstance(value.value, str):
            found = f'the string "{shorten(value.value)}"'
        elif (number := _number(value)) is not None:
            found = shorten(str(number))
        self.report.error(self.place(name), code, f"{name} is {found}", f"Give {wanted}.")


def report_legacy(item: Value, report: Report) -> bool:
    """Whether `item` is an element that the language removed."""
    if not isinstance(item, Element) or item.tag not in _LEGACY_TAGS:
        return False
    report.error(
        item, "legacy-syntax", f"{item.tag} is no longer part of the language", _LEGACY_TAGS[item.tag]
    )
    return True


def _number(value: Value | None) -> int | float | None:
    if (
        isinstance(value, Scalar)
        and isinstance(value.value, int | float)
        and not isinstance(value.value, bool)
    ):
        return value.value
    return None
