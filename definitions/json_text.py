"""Reads JSON that a person or another program has written, and says where and why it is wrong."""

import json
import math
import re
from typing import Any, NamedTuple

import msgspec

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.text import TYPOGRAPHIC_QUOTES, NotText, name_of, position, read_text
from ctrlflow.definitions.values import decode, encode, nested_deeper

_MOST_DIGITS = 4300  # as many as Python converts
_DEEPEST = 600  # the decoder goes deeper, but would leave no stack for what handles the result
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<key>\s*+:)?|[{}]|(?P<word>[\w.+-]++)', re.DOTALL)
_WORD = re.compile(r"[\w.+-]+")
_SHELL = "If a shell has changed its quotes, as cmd.exe and PowerShell do, give it in a file"
_SPELLINGS = {"true": "true", "false": "false", "null": "null", "none": "null", "undefined": "null"}


class _Mistake(NamedTuple):
    offset: int
    cause: str
    remedy: str


def parse_json(content: bytes | str, what: str) -> Any:
    """Raises CtrlflowError: `invalid-json`, or `value-too-large` if it is nested too deep to read."""
    if isinstance(content, str):  # an argument, which gets back any bytes that the locale could not decode
        content = content.encode(errors="surrogateescape")
    try:
        text = read_text(content)
        try:
            document = decode(text)
        except msgspec.DecodeError as error:
            mistake = _malformed(text) or _misfit(text) or _Mistake(0, str(error), "Correct it")
        else:
            if nested_deeper(content, _DEEPEST):
                raise RecursionError
            if not (_may_repeat_a_key(text, document) and (found := _misfit(text))):
                return document
            mistake = found
    except RecursionError:
        raise CtrlflowError("value-too-large", f"{what} is nested too deep. Flatten it.") from None
    except NotText as error:
        raise CtrlflowError("invalid-json", error.told_of(f"{what} cannot be read: it")) from None
    line, column = position(text, mistake.offset)
    raise CtrlflowError(
        "invalid-json",
        f"{what} cannot be read: {mistake.cause} (line {line}, column {column}). {mistake.remedy}.",
    )


def _may_repeat_a_key(text: str, document: object) -> bool:
    """The decoder keeps only a key's last value. That loses a colon, and counting those is quick."""
    if (colons := text.count(":")) < 2:
        return False
    return colons + text.count("\\u003a") + text.count("\\u003A") != encode(document).count(b":")


def _malformed(text: str) -> _Mistake | None:
    """The standard decoder is slower, but stops at the very character."""
    try:
        json.loads(text, parse_int=len)
    except json.JSONDecodeError as error:
        return _explain(text, error.pos, error.msg)
    return None


def _explain(text: str, at: int, expected: str) -> _Mistake:
    found, before = text[at : at + 1], text[:at].rstrip()
    if not text.strip():
        return _Mistake(0, "it is empty", "Write a JSON value, such as {} or null")
    if expected.startswith("Invalid \\"):
        return _Mistake(at, "a backslash begins no escape", "Write \\\\ for a backslash, or / in a path")
    if expected.startswith("Unterminated"):
        return _Mistake(at, "a string is never closed", 'End it with ", and write \\\\ for a backslash')
    if expected.startswith("Invalid control"):
        remedy = "Close the string before it, or write an escape such as \\n or \\t"
        return _Mistake(at, "a string holds a line break, a tab or another control character", remedy)
    if not found:
        return _Mistake(at, "it ends too soon", "Close each { and [, and check that it was not cut short")
    if found in "]}" and before.endswith(","):
        return _Mistake(len(before) - 1, f"a comma comes before {found}", "Remove that comma")
    if "trailing comma" in expected:  # as later Pythons put it
        return _Mistake(at, "a comma comes before a closing bracket", "Remove that comma")
    if found == "'":
        return _Mistake(at, "it has a single quote", f'Write ". {_SHELL}')
    if found in TYPOGRAPHIC_QUOTES:
        return _Mistake(at, f"it has the typographic quote {found}", 'Write a straight "')
    if text.startswith(("//", "/*", "#"), at):
        return _Mistake(at, "it has a comment, which JSON does not allow", "Remove it")
    if text.startswith("```", at):
        return _Mistake(at, "it has a Markdown fence", "Remove the lines that begin with ```")
    if found == "\\":
        return _Mistake(at, "a backslash is outside every string", f"Remove it. {_SHELL}")
    if not (found.isascii() and found.isprintable()) and not found.isalpha():
        return _Mistake(at, f"{name_of(found)} is outside every string", "Remove it, or type it in ASCII")
    if before[-1:].isdigit() and text[at - 1].isdigit() and _WORD.match(found):
        return _Mistake(
            at, "a number is malformed", "Write one such as 1500 or 0.5, or quote it if it is text"
        )
    if expected == "Extra data":
        return _Mistake(at, "more follows the end of the value", "Give one value, or put several in [ ]")
    if "delimiter" in expected:
        return _Mistake(
            at, f"a {'comma or a closing bracket' if ',' in expected else 'colon'} is missing", "Add it"
        )
    if word := _WORD.match(text, at):
        if "property" not in expected and (spelling := _SPELLINGS.get(word[0].lower())):
            return _Mistake(at, f"{word[0]} is no JSON value", f"Write {spelling}")
        return _Mistake(at, f"{shorten(word[0])} is not in double quotes", f"Quote it. {_SHELL}")
    wanted = "a key in double quotes" if "property" in expected else "a value"
    return _Mistake(at, f"it has {found} in place of {wanted}", "Correct it")


def _misfit(text: str) -> _Mistake | None:
    """What is well formed to the standard decoder, and yet has no one meaning."""
    objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        at = token.start()
        if token[0] == "{":
            objects.append(set())
        elif token[0] == "}":
            objects.pop()
        elif word := token["word"]:
            if word.endswith(("NaN", "Infinity")):
                return _Mistake(at, f"{word} is no JSON number", "Write null, or quote it")
            if word not in _SPELLINGS and _is_too_large(word):
                return _Mistake(at, f"the number {shorten(word)} is too large", "Quote it, as a string")
        else:
            try:
                string = decode(token["string"])
            except msgspec.DecodeError:
                remedy = "Write both halves, as in \\ud83d\\ude00, or the character itself"
                return _Mistake(at, "a string holds half of a surrogate pair", remedy)
            if token["key"]:
                if string in objects[-1]:
                    return _Mistake(at, f"the key {shorten(string)!r} is repeated", "Keep one of the two")
                objects[-1].add(string)
    return None


def _is_too_large(number: str) -> bool:
    return len(number) > _MOST_DIGITS if number.lstrip("-").isdigit() else math.isinf(float(number))
