"""What a syntax tree says, apart from where it says it, in a form that can be compared."""

from ctrlflow.definitions.xnl.tree import Element, List, Map, Pair, Scalar, Value, Word


def meaning_of(value: Value) -> object:
    match value:
        case Scalar():
            return repr(value.value)  # Python takes 1, 1.0 and True for equal
        case Word():
            return "word", value.text
        case List():
            return "list", list(map(meaning_of, value.items))
        case Map():
            return "map", _pairs(value.pairs)
        case Element():
            sections = [list(map(meaning_of, each)) for each in (value.children.values(), value.body)]
            return value.tag, value.id, _pairs(value.metadata), _pairs(value.attributes), sections, value.text


def _pairs(pairs: dict[str, Pair]) -> object:
    return [(key, meaning_of(pair.value)) for key, pair in pairs.items()]
