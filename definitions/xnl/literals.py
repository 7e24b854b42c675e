"""What strings, numbers and raw text mean."""

import math
import re

from ctrlflow.definitions.diagnostics import shorten

# Python converts an integer of up to 640 digits whatever its own settings.
MAX_NUMBER_LENGTH = 600

_ESCAPE = re.compile(
    r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})|\\(.)", re.DOTALL
)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_WINDOWS_PATH = re.compile(r".(?:[C-H]:|vfs://[^\\]*+)\\[bfnrt][a-z]")
_INTEGER = re.compile(r"[+-]?[0-9]+")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Mistake(Exception):
    """Text that is not XNL."""

    def __init__(self, offset: int, message: str, remedy: str, code: str = "parse-error") -> None:
        super().__init__(message)
        self.offset = offset
        self.message = message
        self.remedy = remedy
        self.code = code


def string(quoted: str, offset: int) -> str:
    def unescape(escape: re.Match[str]) -> str:
        high, low, unit, character = escape.groups()
        if high:
            return bytes.fromhex(high + low).decode("utf-16-be")
        if character == "u":
            raise Mistake(
                offset + escape.start(),
                "\\u is not followed by four hexadecimal digits",
                "Write an escape such as \\u00e9, or \\\\u for a backslash and a u.",
            )
        if character:
            return _CONTROLS.get(character) or character
        if 0xD800 <= int(unit, 16) <= 0xDFFF:
            raise Mistake(
                offset + escape.start(),
                f"\\u{unit} is half of a surrogate pair",
                "Write both halves, as in \\ud83d\\ude00, or the character itself.",
            )
        return chr(int(unit, 16))

    return _ESCAPE.sub(unescape, quoted)[1:-1]


def lost_backslash(quoted: str) -> int | None:
    """Where the first one is that is legal, but was surely meant to be kept, as in a path or a pattern."""
    if "\\" not in quoted:
        return None
    if _WINDOWS_PATH.match(quoted):  # in which even \t and \n are no escapes
        return quoted.index("\\")
    for escape in _ESCAPE.finditer(quoted):
        if escape[4] and escape[4] not in _CONTROLS and (escape[4].isalnum() or escape[4] == "."):
            return escape.start()
    return None


def number(text: str, offset: int) -> int | float:
    if len(text) > MAX_NUMBER_LENGTH:
        raise Mistake(
            offset, f"This number is longer than {MAX_NUMBER_LENGTH} characters", "Quote it, as a string."
        )
    if _INTEGER.fullmatch(text):
        return int(text)
    if not _DECIMAL.fullmatch(text):
        raise Mistake(
            offset,
            f"{shorten(text)} is not a number",
            "Write digits with no unit or separator, such as 5000 or 1.5, or quote it if it is text.",
        )
    if math.isinf(float(text)):
        raise Mistake(offset, f"{shorten(text)} is too large for a number", "Write one below 1e308.")
    return float(text)


def raw_text(token: str) -> str:
    """The text within `?MARK>text</?MARK>`, less the closer's indent and an empty first line."""
    lines = token[token.index(">") + 1 : token.rindex("<")].split("\n")
    if len(lines) == 1:
        return lines[0]
    indent = "" if lines[-1].strip(" \t") else lines[-1]
    dedented = [line[min(len(indent), len(line) - len(line.lstrip(" \t"))) :] for line in lines]
    return "\n".join(dedented if lines[0].strip(" \t") else dedented[1:])
