"""References as text: those that are malformed, and an `input://` that is misspelt or is not read."""

import re
from collections.abc import Iterator

from ctrlflow.definitions.diagnostics import Place, Report, shorten

_LOOKALIKE = re.compile(r"(?<![a-z])(?:inputs?|imput|inpt|inupt)(?: ?:/|:\\\\|;?//)", re.IGNORECASE)


def strings_in(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for member in data.values() if isinstance(data, dict) else data:
            yield from strings_in(member)


def is_path(reference: str) -> bool:
    path = reference.partition("://")[2]
    return not path or ("" not in path.split("/") and not path.startswith("#"))


def looks_like_input_ref(text: str) -> bool:
    return bool(_LOOKALIKE.search(text))


def report_literal_input_ref(place: Place, text: str, report: Report) -> None:
    report.warning(
        place,
        "literal-input-ref",
        f'"{shorten(text)}" is plain text here, and reads nothing from the input',
        'Only a whole "input://a/b" as a key, a time, an ownerAccount, an exclude or an argument of an '
        "effect:// step does. Work any other value out in a step.",
    )
