"""A revision's scripts, with each import spelled as Deno must have it. No line moves."""

import json
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from ctrlflow.definitions.script_imports import (
    OUR_MODULE,
    SCRIPTS,
    imported_file,
    is_package,
    is_relative,
    nearest_manifest,
    on_npm,
)
from ctrlflow.definitions.script_source import Import, outline

_OURS = (Path(__file__).with_name("host") / "fault.ts").as_uri()


def linked(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {key: _link(key, files) if key.endswith(SCRIPTS) else content for key, content in files.items()}


def _link(key: str, files: Mapping[str, bytes]) -> bytes:
    source, pieces, done = files[key], [], 0
    for each in outline(source).imports:
        pieces += [source[done : each.start], _spelled(each, key, files).encode()]
        done = each.end
    return b"".join([*pieces, source[done:]])


def _spelled(wanted: Import, importer: str, files: Mapping[str, bytes]) -> str:
    specifier = wanted.specifier
    if specifier == OUR_MODULE:
        return json.dumps(_OURS)
    if is_relative(specifier):
        if not (file := imported_file(importer, specifier, files.__contains__)):
            return _absent(specifier)
        path = posixpath.relpath(f"/{file}", posixpath.dirname(f"/{importer}"))
        json_module = file.endswith(".json") and wanted.takes_attributes
        return json.dumps(f"./{quote(path)}") + ' with { type: "json" }' * json_module
    if not is_package(specifier):
        return json.dumps(specifier)
    manifest = nearest_manifest(importer, files.__contains__)
    with suppress(ValueError):  # check reports it, unless only `include` has frozen this script
        if manifest and (package := on_npm(specifier, files[manifest])):
            return json.dumps(package)
    return _absent(specifier)


def _absent(specifier: str) -> str:
    """A module that exists, so that Deno can drop the import if it gives only types. Any other use fails."""
    message = f"{quote(specifier, safe='/@')} was not found at deployment. Run ctrlflow check."
    return json.dumps(f"data:text/javascript,throw Error('{message}')")
