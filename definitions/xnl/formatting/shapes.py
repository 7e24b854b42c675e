"""The parse tree with its gaps put back, and with each part's one-line form if it may have one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from lark import Token

from ctrlflow.definitions.xnl.formatting.gaps import Cursor, Distance, Gap

WIDTH = 110
_CLOSERS = {"{": "}", "(": ")", "[": "]"}


# Each shape has the `gap` that precedes it. Its `flat` form leaves that gap out.
class Atom(NamedTuple):
    gap: Gap
    flat: str | None
    text: str  # a token, as it was written
    kind: str  # the grammar's name for it


class Pair(NamedTuple):
    gap: Gap
    flat: str | None
    key: str
    equals: Gap
    space: str  # on each side of the =
    value: "Shape"


class Brackets(NamedTuple):
    gap: Gap
    flat: str | None
    opener: str
    items: "list[Shape]"
    end: Gap
    closer: str
    hugs: bool  # it shares its lines with its only child, as in `( <Lanes [` and `]> )`


class Element(NamedTuple):
    gap: Gap
    flat: str | None
    opener: str
    parts: "list[Shape]"  # the id, the metadata, the sections, and then > or the text


Shape = Atom | Pair | Brackets | Element


def shapes_of(text: str, tree: Any) -> tuple[list[Element], Gap]:
    """The top-level elements, and the gap that ends the file."""
    cursor = Cursor(text)
    shaper = _Shaper(cursor)
    return [shaper.element(each, is_root=True) for each in tree.children], cursor.gap_before("")


def space_before(part: Shape) -> str:
    """Within an element."""
    return "" if isinstance(part, Atom) and part.text == ">" else " "


class _Shaper:
    def __init__(self, cursor: Cursor) -> None:
        self._gap_before = cursor.gap_before

    def element(self, tree: Any, *, is_root: bool = False) -> Element:
        opener, *rest = tree.children
        gap = self._gap_before(opener)
        parts: list[Shape] = []
        for part in rest:
            if isinstance(part, Token):
                parts.append(self._atom(part, part.type))
            elif part.data == "pair":
                parts.append(self._pair(part, ""))
            else:
                parts.append(self._brackets(part, in_root=is_root, is_last=part is rest[-1]))
        if not (parts and isinstance(parts[-1], Atom) and parts[-1].kind == "TEXT"):
            parts.append(self._atom(">", "_CLOSE"))
        flat = _line(
            opener, *(bit for part in parts for bit in (part.gap.flat(space_before(part)), part.flat))
        )
        return Element(gap, flat, opener, parts)

    def _shape(self, node: Any) -> Shape:
        if isinstance(node, Token):
            return self._atom(node, node.type)
        if node.data == "pair":
            return self._pair(node, " ")
        return self.element(node) if node.data == "element" else self._brackets(node)

    def _atom(self, text: str, kind: str) -> Atom:
        return Atom(self._gap_before(text), None if "\n" in text else text, text, kind)

    def _pair(self, tree: Any, space: str) -> Pair:
        key, node = tree.children
        gap, equals = self._gap_before(key), self._gap_before("=")
        value = self._shape(node)
        flat = None if "\n" in key else _line(key, equals.flat(space), "=", value.gap.flat(space), value.flat)
        return Pair(gap, flat, key, equals, space, value)

    def _brackets(self, tree: Any, *, in_root: bool = False, is_last: bool = False) -> Brackets:
        opener, *nodes = tree.children
        gap, closer = self._gap_before(opener), _CLOSERS[opener.value]
        items = [self._shape(node) for node in nodes]
        end = self._gap_before(closer)
        hugs = opener == "(" and is_last and not in_root and not end.comments and _is_one_wrapper(items)
        has_elements = any(isinstance(item, Element) for item in items)
        # Whether a lone element has a line of its own is the author's choice.
        if has_elements and not hugs and (in_root or len(items) > 1 or items[0].gap.distance):
            flat = None
        else:
            padding = " " if has_elements or (items and opener == "{") else ""
            flat = _line(opener, *_flat_items(items, padding), end.flat(padding), closer)
        return Brackets(gap, flat, opener, items, end, closer, hugs)


def _is_one_wrapper(items: list[Shape]) -> bool:
    """An element that is nothing but a [], such as Branches."""
    match items:
        case [Element(gap=Gap(comments=()), parts=[Brackets(opener="["), _] as parts)]:
            return not any(part.gap.comments for part in parts)
    return False


def _flat_items(items: list[Shape], padding: str) -> Iterable[str | None]:
    for index, item in enumerate(items[:WIDTH]):  # more would not fit in any case
        stands_apart = index and item.gap.distance == Distance.BLANK_LINE
        yield None if stands_apart else item.gap.flat(" " if index else padding)
        yield item.flat


def _line(*pieces: Any) -> str | None:
    """None if a piece is, or if no line could hold them. So no text is copied again at every depth."""
    if None in pieces:
        return None
    line = "".join(pieces)
    return line if len(line) <= WIDTH else None
