"""An AICtrlWorkflow's Resources: the text files that are frozen with it for its code to read."""

import re
from pathlib import Path

from ctrlflow.definitions.bundles.freezing import MAX_PATH_LENGTH, Freezer
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.lookalikes import lookalike_remedy
from ctrlflow.definitions.text import NotText, read_text

_EXAMPLE = '"vfs://./prompt.md"'
_REFERENCE = re.compile(rf"vfs://([.@])/([^\x00]{{1,{MAX_PATH_LENGTH}}})")


def check_resources(resources: Reader, freezer: Freezer) -> dict[str, str]:
    """The key of each one's file, by its id."""
    files: dict[str, str] = {}
    for reader in resources.members(("Resource",), "unexpected-element"):
        id, key = reader.element.id, _freeze(reader, freezer)
        if id is None or id in files:
            message = f"#{shorten(id)} is already a Resource" if id else "Resource has no #id"
            reader.report.error(reader.element, "invalid-resource", message, "Give each an id of its own.")
        else:
            files[id] = key or ""
    resources.finish()
    return files


def _freeze(reader: Reader, freezer: Freezer) -> str | None:
    reference, place, report = reader.string("src", _EXAMPLE), reader.place("src"), reader.report
    if reference is None:
        return None
    if not (parts := _REFERENCE.fullmatch(reference)):
        report.error(place, "invalid-resource", f'"{shorten(reference)}" names no file', f"Write {_EXAMPLE}.")
        return None
    key = freezer.locate(parts[2], place, in_workspace=parts[1] == "@")
    if key and not freezer.exists(key):
        message = f"There is no file {freezer.shown(key)}"
        remedy = lookalike_remedy(Path(freezer.shown(key))) or "Create it, or correct the path."
        report.error(place, "vfs-ref-missing", message, remedy)
    elif key:
        try:
            read_text(freezer.add(key, place) or b"")
        except NotText as error:
            message = f"Line {error.line} of {freezer.shown(key)} {error.cause}"
            remedy = f"{error.remedy} To freeze a file that is not text, name it in the root's include."
            report.error(place, "invalid-resource", message, remedy)
    return key
