"""Reads a file's bytes into elements."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from ctrlflow.definitions.diagnostics import Place, Report, Source
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.text import NotText, read_text
from ctrlflow.definitions.xnl import mistakes
from ctrlflow.definitions.xnl.builder import Builder
from ctrlflow.definitions.xnl.literals import Mistake
from ctrlflow.definitions.xnl.tree import Element

_CLOSING = {"_CLOSE", "TEXT", "_RBRACE", "_RSQB", "_RPAR"}
_NAMES = {"WORD", "OPEN", "ID"}
_JOINERS = "\u200c\u200d"  # part of ordinary words in Persian and in Indic scripts
_AFTER_STRING = " \t\n>]})=,:;<{[("


class Parsed(NamedTuple):
    source: Source
    tree: Tree[Token]  # as it was written, for the formatter
    elements: list[Element]


def parse(file: str, content: bytes, limits: Limits, report: Report) -> list[Element] | None:
    """The top-level elements, or None if a mistake leaves the rest of the file unreadable."""
    parsed = parse_with_tree(file, content, limits, report)
    return parsed.elements if parsed else None


def parse_with_tree(file: str, content: bytes, limits: Limits, report: Report) -> Parsed | None:
    if len(content) > limits.max_xnl_bytes:
        report.error(
            Source(file).at(),
            "file-too-large",
            f"The file is larger than {limits.max_xnl_bytes:,} bytes",
            f"Split the flow, or raise {setting('max_xnl_bytes')}.",
        )
        return None
    try:
        source = Source(file, read_text(content))
    except NotText as error:
        place = Source(file, content.decode("utf-8-sig", errors="replace")).at(error.line, error.column)
        report.error(place, "parse-error", f"The file {error.cause}", error.remedy)
        return None
    try:
        tree = _Reading(source, limits, report).tree()
        return Parsed(source, tree, Builder(source, report).document(tree))
    except Mistake as mistake:
        report.error(Place(source, mistake.offset), mistake.code, mistake.message, mistake.remedy)
        return None


@cache
def _grammar() -> Lark:
    return Lark(Path(__file__).with_name("grammar.lark").read_text("utf-8"), parser="lalr", lexer="basic")


class _Reading:
    """Feeds the parser a token at a time, and keeps what a good message needs: what is still open."""

    def __init__(self, source: Source, limits: Limits, report: Report) -> None:
        self._source = source
        self._max_depth = limits.max_xnl_depth
        self._report = report
        self._parser = _grammar().parse_interactive(source.text)
        self._lexer: Any = self._parser.lexer_thread
        self._open: list[tuple[Token, int]] = []  # each with its depth
        self._previous: Token | None = None
        self._runaway: Token | None = None

    def tree(self) -> Tree[Token]:
        while True:
            try:
                for token in self._lexer.lex(self._parser.parser_state):
                    self._take(token)
            except UnexpectedCharacters as error:
                self._skip_comma(error.pos_in_stream or 0)
            except UnexpectedToken as error:
                raise self._blame(self._misplaced(error)) from None
            else:
                break
        if self._open:
            raise self._blame(mistakes.unclosed(self._open[-1][0]))
        tree: Tree[Token] = self._parser.feed_token(Token("$END", ""))
        return tree

    def _take(self, token: Token) -> None:
        kind = token.type
        if kind in _NAMES and not token.isascii():
            self._check_name(token)
        self._parser.feed_token(token)
        if kind in _CLOSING:
            self._open.pop()
        elif kind in mistakes.CLOSERS:
            self._enter(token)
        elif kind == "STRING" and not self._runaway:
            end = mistakes.start(token) + len(token)
            if self._source.text[end : end + 1] not in _AFTER_STRING:
                self._runaway = token
        self._previous = token

    def _enter(self, token: Token) -> None:
        parent, depth = self._open[-1] if self._open else (None, 0)
        # An element and its own sections are one level.
        if not (parent and parent.type == "OPEN" and self._previous != "="):
            depth += 1
        if depth > self._max_depth:
            raise Mistake(
                mistakes.start(token),
                f"This is nested more than {self._max_depth} deep",
                f"Move a part into a flow of its own, or raise {setting('max_xnl_depth')}.",
                "nesting-too-deep",
            )
        self._open.append((token, depth))

    def _check_name(self, token: Token) -> None:
        begins = True
        for index, character in enumerate(token):
            if character in "<#.":
                begins = True
            elif (character if begins else f"_{character}").isidentifier() or (
                not begins and character in f"-{_JOINERS}"
            ):
                begins = False
            else:
                raise self._blame(mistakes.stray(self._source, mistakes.start(token) + index))

    def _skip_comma(self, offset: int) -> None:
        """Commas come in crowds and hide nothing, so reading goes on past them and past nothing else."""
        mistake = mistakes.stray(self._source, offset)
        if self._source.text[offset] != "," or self._blame(mistake) is not mistake:
            raise self._blame(mistake) from None
        self._report.error(Place(self._source, offset), mistake.code, mistake.message, mistake.remedy)
        self._lexer.state.line_ctr.feed(",")

    def _misplaced(self, error: UnexpectedToken) -> Mistake:
        if self._previous and error.expected == {"_EQUALS"}:
            return mistakes.key_alone(self._previous)
        opener = self._open[-1][0] if self._open else None
        return mistakes.misplaced(self._source, error.token, self._previous, opener)

    def _blame(self, mistake: Mistake) -> Mistake:
        # A string may span lines, so a lost quote shows only later, where strings and code have swapped.
        token = self._runaway
        if token and (token.line != token.end_line or token.line == Place(self._source, mistake.offset).line):
            return mistakes.runaway_string(token)
        return mistake
