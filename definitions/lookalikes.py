"""Finds the file that is taken for a missing one on Windows or macOS, or by whoever reads a listing."""

import os
import unicodedata
from pathlib import Path


def lookalike_remedy(missing: Path) -> str | None:
    """Says what to rename, if a file or a folder on the way has nearly the name that is wanted."""
    for wanted in (missing, *missing.parents):
        if os.path.lexists(wanted):
            break
        try:
            names = sorted(os.listdir(wanted.parent))
        except (OSError, ValueError):
            continue
        for name in names:
            if difference := _difference(name, wanted.name):
                return f"Rename {name} to {wanted.name}: {difference}."
    return None


def _difference(found: str, wanted: str) -> str | None:
    found, wanted = (unicodedata.normalize("NFC", name) for name in (found, wanted))
    if found == wanted:
        return "the two look alike, but their accents are encoded differently"
    if found.casefold() == wanted.casefold():
        return "letter case counts here"
    if found.casefold() == f"{wanted.casefold()}.txt":
        return "an editor has added .txt"
    return None
