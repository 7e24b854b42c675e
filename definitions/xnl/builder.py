"""Turns lark's parse tree into the syntax tree, and reports what a grammar cannot, such as repeats."""

from typing import Any

from lark import Token, Tree

from ctrlflow.definitions.diagnostics import Place, Report, Source, shorten
from ctrlflow.definitions.xnl import literals
from ctrlflow.definitions.xnl.mistakes import start
from ctrlflow.definitions.xnl.tree import Element, List, Map, Pair, Scalar, Value, Word

_KEYWORDS = {"true": True, "false": False, "null": None}


class Builder:
    def __init__(self, source: Source, report: Report) -> None:
        self._source = source
        self._report = report

    def document(self, tree: Tree[Any]) -> list[Element]:
        return [self._element(*element.children) for element in tree.children]

    def _value(self, node: Tree[Any] | Token) -> Value:
        if isinstance(node, Token):
            return self._literal(node)
        opener: Any = node.children[0]
        parts = node.children[1:]
        if node.data == "element":
            return self._element(opener, *parts)
        if node.data == "map":
            return Map(self._source, start(opener), self._pairs(parts))
        return List(self._source, start(opener), [self._value(part) for part in parts])

    def _literal(self, token: Token) -> Scalar | Word:
        text, offset = str(token), start(token)
        if token.type == "WORD":
            if text in _KEYWORDS:
                return Scalar(self._source, offset, _KEYWORDS[text])
            return Word(self._source, offset, text)
        try:
            read = self._string if token.type == "STRING" else literals.number
            return Scalar(self._source, offset, read(text, offset))
        except literals.Mistake as mistake:
            self._error(mistake.offset, mistake.code, mistake.message, mistake.remedy)
            # A stand-in of the same type, so that the rest of the file is still checked.
            return Scalar(self._source, offset, text[1:-1] if token.type == "STRING" else 1)

    def _string(self, quoted: str, offset: int) -> str:
        text = literals.string(quoted, offset)
        if (lost := literals.lost_backslash(quoted)) is not None:
            self._report.warning(
                Place(self._source, offset + lost),
                "lost-backslash",
                f"This backslash is not kept, so the string is {shorten(text)!r}",
                "Write \\\\ for a backslash, or / in a path.",
            )
        return text

    def _pairs(self, nodes: list[Any]) -> dict[str, Pair]:
        pairs: dict[str, Pair] = {}
        for node in nodes:
            token, value = node.children
            key, offset = self._key(token), start(token)
            if key in pairs:
                message = f"{shorten(key)} is already set on line {pairs[key].line}"
                self._error(offset, "duplicate-key", message, "Keep one of the two.")
            else:
                pairs[key] = Pair(self._source, offset, key, self._value(value))
        return pairs

    def _key(self, token: Token) -> str:
        literal = self._literal(token) if token.type == "STRING" else None
        if isinstance(literal, Scalar):
            return str(literal.value)
        if "." in token:
            key = shorten(token)
            self._error(start(token), "parse-error", f"The key {key} holds a dot", f'Quote it: "{key}".')
        return str(token)

    def _element(self, opener: Any, *parts: Any) -> Element:
        id = text = None
        metadata = []
        sections: dict[str, list[Any]] = {}
        for part in parts:
            if isinstance(part, Token):
                if part.type == "ID":
                    id = part[1:]
                else:
                    text = literals.raw_text(part)
            elif part.data == "pair":
                metadata.append(part)
            else:
                bracket, *content = part.children
                if bracket.value in sections:
                    message = f"{shorten(opener)} has a second {bracket} section"
                    self._error(start(bracket), "parse-error", message, "Merge the two.")
                sections.setdefault(bracket.value, content)
        if text is not None and sections.keys() - {"{"}:
            self._error(start(opener), "parse-error", "A text element has no () or []", "Remove them.")
        return Element(
            self._source,
            start(opener),
            opener[1:],
            id,
            self._pairs(metadata),
            self._pairs(sections.get("{", [])),
            self._children(sections.get("(", [])),
            [self._value(item) for item in sections.get("[", ())],
            text,
        )

    def _children(self, nodes: list[Any]) -> dict[str, Element]:
        children: dict[str, Element] = {}
        for node in nodes:
            child = self._element(*node.children)
            first = children.setdefault(child.tag, child)
            if first is not child:
                self._error(
                    child.offset,
                    "duplicate-child",
                    f"This () already holds a {shorten(child.tag)}, on line {first.line}",
                    "Keep one of the two. Elements that repeat go in [].",
                )
        return children

    def _error(self, offset: int, code: str, message: str, remedy: str) -> None:
        self._report.error(Place(self._source, offset), code, message, remedy)
