"""Lays shapes out in lines. Tokens and comments are written as they were, and only the space changes."""

from unicodedata import east_asian_width

from ctrlflow.definitions.xnl.formatting.gaps import Distance, Gap
from ctrlflow.definitions.xnl.formatting.shapes import (
    WIDTH,
    Atom,
    Brackets,
    Element,
    Pair,
    Shape,
    space_before,
)
from ctrlflow.definitions.xnl.literals import raw_text

_STEP = "  "


def print_file(elements: list[Element], end: Gap) -> str:
    printer = _Printer()
    printer.lines_of(list(elements), end, "")
    text = "".join(printer.pieces).lstrip()
    return f"{text}\n" if text else ""


class _Printer:
    """An `indent` is that of the line where a shape begins. A `tail` is the width that must follow it."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._column = 0

    def lines_of(self, items: list[Shape], end: Gap, indent: str) -> None:
        """Each item on a line of its own, with the blank lines between them and none around them."""
        fills = all(isinstance(item, Atom) and item.kind == "NUMBER" for item in items)
        farthest = Distance.NEXT_LINE
        for index, item in enumerate(items):
            gap = item.gap
            if self._comments(gap, indent, farthest):
                farthest = Distance.BLANK_LINE
                self._move(gap.distance, indent)
            elif index and fills and not gap.comments and gap.distance < farthest and self._fits(item, 1):
                self._write(" ")
            else:
                self._move(max(min(gap.distance, farthest), Distance.NEXT_LINE), indent)
            self._shape(item, indent, 0)
            farthest = Distance.BLANK_LINE
        self._comments(end, indent, farthest)

    def _comments(self, gap: Gap, indent: str, farthest: Distance) -> bool:
        """Whether one of them began a line."""
        began = False
        for distance, text in gap.comments:
            began = began or bool(distance) or not self.pieces
            self._move(min(distance, farthest), indent)
            self._write(text)
            farthest = Distance.BLANK_LINE if began else farthest
        return began

    def _shape(self, shape: Shape, indent: str, tail: int) -> None:
        if shape.flat is not None and self._fits(shape, tail):
            self._write(shape.flat)
        elif isinstance(shape, Atom):
            self._write(_indented_text(shape.text, indent) if shape.kind == "TEXT" else shape.text)
        elif isinstance(shape, Pair):
            self._write(shape.key)
            self._within(shape.equals, shape.space, indent)
            self._write("=")
            self._within(shape.value.gap, shape.space, indent)
            self._shape(shape.value, indent, tail)
        elif isinstance(shape, Brackets):
            self._brackets(shape, indent, tail)
        else:
            self._element(shape, indent, tail)

    def _element(self, element: Element, indent: str, tail: int) -> None:
        self._write(element.opener)
        for part, part_tail in zip(element.parts, _tails(element.parts, tail), strict=True):
            self._within(part.gap, space_before(part), indent)
            self._shape(part, indent, part_tail)

    def _brackets(self, brackets: Brackets, indent: str, tail: int) -> None:
        self._write(brackets.opener)
        if brackets.hugs:
            self._write(" ")
            self._shape(brackets.items[0], indent, tail + 2)
            self._write(" ")
        elif brackets.items or brackets.end.comments:
            self.lines_of(brackets.items, brackets.end, indent + _STEP)
            self._move(Distance.NEXT_LINE, indent)
        self._write(brackets.closer)

    def _within(self, gap: Gap, space: str, indent: str) -> None:
        """A gap within an element or a pair, where only a comment brings a line's end."""
        if not gap.comments:
            self._write(space)
            return
        for distance, text in gap.comments:
            self._move(min(distance, Distance.NEXT_LINE), indent + _STEP)
            self._write(text)
        self._move(min(gap.distance, Distance.NEXT_LINE), indent + _STEP)

    def _fits(self, shape: Shape, tail: int) -> bool:
        return self._column + _width(shape.flat or "") + tail <= WIDTH

    def _move(self, distance: Distance, indent: str) -> None:
        self._write("\n" * distance + indent if distance else " ")

    def _write(self, text: str) -> None:
        self.pieces.append(text)
        _, line_end, last_line = text.rpartition("\n")
        self._column = _width(last_line) + (0 if line_end else self._column)


def _tails(parts: list[Shape], tail: int) -> list[int]:
    """For each part, the width from its end to where the line could next end. Comments do not count."""
    tails = []
    for part in reversed(parts):
        tails.append(tail)
        if isinstance(part, Brackets):
            tail = len(" [") if part.items or part.end.comments else len(" []") + tail
        elif isinstance(part, Atom):
            tail += len(space_before(part)) + _width(part.text.partition("\n")[0].rstrip())
        else:
            tail = 0  # a long value must not break up the metadata before it
    return tails[::-1]


def _indented_text(token: str, indent: str) -> str:
    """Raw text moves with its element if it and its closer each begin a line. Other text stays as it is."""
    opened, closed = token.index(">") + 1, token.rindex("<")
    first, *rest = token[opened:closed].split("\n")
    if not rest or first.strip(" \t") or rest[-1].strip(" \t"):
        return token
    lines = [indent + line if line else "" for line in raw_text(token).split("\n")[:-1]]
    return "\n".join([token[:opened], *lines, indent + token[closed:]])


def _width(text: str) -> int:
    """In an editor's columns."""
    return len(text) if text.isascii() else sum(1 + (east_asian_width(each) in "WF") for each in text)
