"""Accounts: `user:ana` and `group:finance`, by which tasks name people."""

import unicodedata
from typing import Literal

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.paths import describe

LONGEST_NAME = 200

Sort = Literal["user", "group"]


def read_account(given: object, only: Sort | None = None, default: Sort = "user") -> str:
    """With no prefix, it is of the `only` sort, or else the default. Raises CtrlflowError."""
    sorts = (only,) if only else ("user", "group")
    if isinstance(given, str) and given != "WHO":  # as in a suggested command that was pasted whole
        # One name typed on two keyboards must be one person.
        sort, colon, name = unicodedata.normalize("NFKC", given).lstrip("\ufeff").strip().partition(":")
        sort, name = (sort, name.strip()) if colon else (only or default, sort)
        if sort in sorts and 0 < len(name) <= LONGEST_NAME and all(map(_is_visible, name)):
            return f"{sort}:{name}"
    forms = " or ".join(f"{sort}:NAME" for sort in sorts)
    shown = shorten(repr(given)) if isinstance(given, str) else describe(given)
    raise CtrlflowError(
        "invalid-account",
        f"{shown} names no "
        f"{' or '.join(sorts)}. Write {forms}, with a name of up to {LONGEST_NAME} printable characters.",
    )


def _is_visible(character: str) -> bool:
    return character.isprintable() or character in "\u200c\u200d"  # joiners are part of Persian names
