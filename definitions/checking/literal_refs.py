"""Text that looks like `input://`, where it is not read from the input or is misspelt."""

import re

from ctrlflow.definitions.diagnostics import Place, Report, shorten

_LOOKALIKE = re.compile(r"(?<![a-z])(?:inputs?|imput|inpt|inupt)(?: ?:/|:\\\\|;?//)", re.IGNORECASE)


def looks_like_input_ref(text: str) -> bool:
    return bool(_LOOKALIKE.search(text))


def report_literal_input_ref(place: Place, text: str, report: Report) -> None:
    report.warning(
        place,
        "literal-input-ref",
        f'"{shorten(text)}" is plain text here, and reads nothing from the input',
        'Only a whole "input://a/b" as a key, a time, an ownerAccount or an exclude does. '
        "Work any other value out in a step.",
    )
