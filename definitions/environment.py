"""Settings' values, less what an env file, Docker or cmd.exe leaves around them."""

import codecs
import os
import re

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.text import TYPOGRAPHIC_QUOTES, name_of

_BOM = os.fsdecode(codecs.BOM_UTF8)  # as the environment has it, in a locale that may not be UTF-8
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_COMMENT = re.compile(r"\s#\s")


def variable(setting: str) -> str:
    return f"CTRLFLOW_{setting.upper()}"


def read_variable(name: str) -> str | None:
    """None if it is unset or empty."""
    # An env file's BOM becomes part of its first name, and `set NAME = value` keeps the blank.
    for spelling in (name, f"{_BOM}{name}", f"{name} "):
        if value := read_value(os.environ.get(spelling, ""), name):
            return value
    return None


def read_value(given: str, place: str) -> str:
    """Reading the result again changes nothing. No message shows it, since it may be secret."""
    value = _bare(given)
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = _bare(value[1:-1])
    if not _is_utf_8(value):
        cause = "is not UTF-8, as in an env file that was saved as ANSI. Save it as UTF-8"
    elif _COMMENT.search(value):
        cause = "seems to end in a comment. Put that on a line of its own"
    elif value.startswith(("'", '"', *TYPOGRAPHIC_QUOTES)) or value.endswith('"'):
        cause = "has a quote that is typographic, doubled or not matched. Leave the quotes out"
    elif control := _CONTROL.search(value):
        cause = f"holds the control character {name_of(control[0])}. Give one line of plain text"
    else:
        return value
    raise CtrlflowError("invalid-setting", f"{place} {cause}.")


def _is_utf_8(value: str) -> bool:
    """Python passes on the bytes that it could not decode, and a path of those names another folder."""
    try:
        value.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return False
    return True


def _bare(text: str) -> str:
    """`$(cat file)` keeps a file's BOM, and the CR of its CRLF."""
    return text.replace(_BOM, "").strip()
