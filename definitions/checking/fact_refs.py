"""Attributes that may hold `fact://` references."""

import re

from ctrlflow.definitions.checking.conditions import Vocabulary
from ctrlflow.definitions.checking.literal_refs import is_path
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.paths import is_reference
from ctrlflow.definitions.projects import ATTRIBUTE

SCHEMES = ("fact",)

_ATTRIBUTES = ("data", "id", "source", "type", "subject", "time", "specversion", "seq", "depth")
_EXTENSIONS = ("causationid", "traceparent", "datacontenttype", "dataschema", "data_base64", ATTRIBUTE)
_LOOKALIKE = re.compile(r"(?<![a-z])facts?(?: ?:/|;?//)", re.IGNORECASE)


def mentions_fact(text: str) -> bool:
    """Rightly spelt or not."""
    return bool(_LOOKALIKE.search(text))


def _check_reference(text: str, name: str, reader: Reader) -> None:
    place, shown, report = reader.place(name), shorten(text), reader.report
    if not is_reference(text, SCHEMES):
        if _LOOKALIKE.search(text):
            message = f'"{shown}" is plain text here, and reads nothing from the Fact'
            remedy = 'Only a whole "fact://a/b" does. To put text before an id, use idPrefix.'
            report.warning(place, "literal-fact-ref", message, remedy)
        return
    path = text.partition("://")[2]
    steps = path.split("/") if path else []
    if not is_path(text):
        remedy = 'Give keys and indexes with a / between them, as in "fact://data/lines/0/id".'
        report.error(place, "invalid-fact-ref", f'"{shown}" is no path', remedy)
    elif steps and steps[0] not in (*_ATTRIBUTES, *_EXTENSIONS):
        message = f"A Fact has no {shorten(steps[0])}, unless its sender adds that beside its data"
        meant = path.replace(".", "/") if path.startswith("data.") else f"data/{path}"
        remedy = suggest(steps[0], _ATTRIBUTES, f'Did you mean "fact://{shorten(meant)}"?')
        report.warning(place, "unknown-fact-attribute", message, remedy)


FACT = Vocabulary(SCHEMES, "the Fact", '"fact://data/total"', "invalid-fact-ref", _check_reference)
template = FACT.template
