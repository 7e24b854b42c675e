"""Turns the point where the parser stopped into what the author should write."""

import re

from lark import Token

from ctrlflow.definitions.diagnostics import Place, Source, shorten
from ctrlflow.definitions.text import TYPOGRAPHIC_QUOTES, name_of
from ctrlflow.definitions.xnl.literals import Mistake

CLOSERS = {"OPEN": ">", "LBRACE": "}", "LSQB": "]", "LPAR": ")"}

_COMMENT = ("This is not how XNL writes a comment", "Write <!-- a comment -->.")
# The first pattern that matches at the stray character explains it.
_STRAYS = {
    r"[,，、]": ("XNL has no commas", "Separate items with whitespace, as in [1 2] or { a = 1 b = 2 }."),
    r"://": ("A reference or URL is a string", 'Put it in quotes, as in "vfs://./steps.py#reserve".'),
    r"[:：]": ("XNL has no colons", "Write key = value."),
    r";": ("XNL has no semicolons", "Separate items with whitespace."),
    r"<!--": ("This comment is never closed", "End it with -->."),
    r"</\?": ("This closes no text element", "Open the text with ?> or ?MARK>, and use the same MARK here."),
    r"</": ("XNL has no closing tags", "Put the body in brackets and end with >, as in <Tag [ … ]>."),
    r"/>": ("An element does not end with />", "End it with > alone."),
    r"<[?!]": ("XNL has no declarations", "Remove this, and begin with the root element."),
    r"<": ("< is not followed by a tag", "Write the tag straight after it, as in <Run."),
    r"[\"']": ("This string is never closed", "End it with the same quote that it begins with."),
    f"[{TYPOGRAPHIC_QUOTES}]": ("This is a typographic quote", "Write a straight \" or '."),
    r"\?[^\s<>?]*>": ("This text is never closed", "End ?> with </?>, and ?MARK> with </?MARK>."),
    r"//|/\*|#\s": _COMMENT,
    r"#": ("# is not followed by an id", "Begin an id with a letter or _, as in #step-1."),
}


def start(token: Token) -> int:
    return token.start_pos or 0


def stray(source: Source, offset: int) -> Mistake:
    """A character that begins no token."""
    for pattern, (message, remedy) in _STRAYS.items():
        if re.compile(pattern).match(source.text, offset):
            return Mistake(offset, message, remedy)
    character = source.text[offset]
    message = f"{character!r} ({name_of(character)}) cannot stand here"
    return Mistake(offset, message, "Remove it, or quote the text that holds it.")


def runaway_string(token: Token) -> Mistake:
    """A string whose last quote seems to be the first of the next one."""
    return Mistake(
        start(token),
        "This string is not closed where it should be",
        "Add its closing quote, or write \\ before a quote that is part of it.",
    )


def unclosed(opener: Token) -> Mistake:
    return Mistake(start(opener), f"{shorten(opener)} is never closed", f"Add its {CLOSERS[opener.type]}.")


def misplaced(source: Source, token: Token, previous: Token | None, opener: Token | None) -> Mistake:
    """A token that the grammar does not allow after `previous`, within `opener`."""
    offset, found = start(token), shorten(token)
    if opener is None or previous is None:
        return Mistake(
            offset, f"{found} is outside every element", "Remove it, or move it into the root element."
        )
    if previous.type == "_EQUALS":
        return Mistake(offset, f"= is followed by {found}, not by a value", "Write key = value.")
    opened = f"{shorten(opener)} from line {Place(source, start(opener)).line}"
    closer = CLOSERS[opener.type]
    if token in CLOSERS.values():
        return Mistake(offset, f"Found {found} while {opened} is still open", f"Close that with {closer}.")
    remedy = {
        "OPEN": "After the tag come #id, key=value pairs, the sections {} () [], and then >.",
        "LBRACE": "Write key = value, or close it with }.",
        "LPAR": "Only elements go in (). Put values in [], or close it with ).",
        "LSQB": "Only values and elements go in []. Put pairs in {}, or close it with ].",
    }[opener.type]
    return Mistake(offset, f"{found} cannot stand here, inside {opened}", remedy)


def key_alone(key: Token) -> Mistake:
    return Mistake(
        start(key),
        f"{shorten(key)} is not followed by =",
        "Write key = value. An id begins with #, and text with spaces needs quotes.",
    )
