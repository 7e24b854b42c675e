"""The syntax tree. Every node is a place, so that a diagnostic can point at it."""

from ctrlflow.definitions.diagnostics import Place, shorten


class Scalar(Place, frozen=True, eq=False):
    value: str | int | float | bool | None


class Word(Place, frozen=True, eq=False):
    """A bare word, which is not a string."""

    text: str


class List(Place, frozen=True, eq=False):
    items: "list[Value]"


class Pair(Place, frozen=True, eq=False):
    """Placed at its key."""

    key: str
    value: "Value"


class Map(Place, frozen=True, eq=False):
    pairs: dict[str, Pair]


class Element(Place, frozen=True, eq=False):
    tag: str
    id: str | None
    metadata: dict[str, Pair]
    attributes: dict[str, Pair]
    children: "dict[str, Element]"  # by tag
    body: "list[Value]"
    text: str | None  # set in a text element


Value = Scalar | Word | List | Map | Element


def describe(value: Value) -> str:
    """What kind of value this is, for a message."""
    match value:
        case Scalar(value=None):
            return "null"
        case Scalar(value=bool()):
            return "a boolean"
        case Scalar(value=str()):
            return "a string"
        case Scalar():
            return "a number"
        case Word():
            return "a bare word"
        case List():
            return "an array"
        case Map():
            return "an object"
        case Element():
            return f"a <{shorten(value.tag)}> element"
