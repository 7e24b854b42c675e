"""A revision's scripts, with each import spelled as Deno must have it. No line moves."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from ctrlflow.definitions.plan import Code
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.script_imports import (
    OUR_MODULE,
    SCRIPTS,
    imported_file,
    is_package,
    is_relative,
    nearest_manifest,
    on_npm,
)
from ctrlflow.definitions.script_source import Import, Outline, outline

_OURS = (Path(__file__).with_name("host") / "fault.ts").as_uri()
_AS_JSON = {"clause": ' with { type: "json" }', "argument": ', { with: { type: "json" } }', None: ""}


def linked(revision: Revision) -> dict[str, bytes]:
    files = revision.files
    return {**files, **{key: _link(key, read, files) for key, read in _modules(revision).items()}}


def _modules(revision: Revision) -> dict[str, Outline]:
    """The scripts that may be run. Any other is data, such as a template, and keeps its bytes."""
    files, modules = revision.files, dict[str, Outline]()
    scripts = {key for key in files if key.endswith(SCRIPTS)}
    pending: list[str | None] = [code.file for code in _codes(revision.plan)]
    while pending:
        if (key := pending.pop()) and key in scripts and key not in modules:
            modules[key] = read = outline(files[key])
            relative = [each.specifier for each in read.imports if is_relative(each.specifier)]
            pending += [imported_file(key, specifier, files.__contains__) for specifier in relative]
    if any(read.loads_more for read in modules.values()):
        others = scripts - {*modules, *revision.plan.resources.values()}
        modules |= {key: outline(files[key]) for key in others}
    return modules


def _codes(plan: object) -> Iterator[Code]:
    pending = [plan]
    while pending:
        match part := pending.pop():
            case Code():
                yield part
            case msgspec.Struct():
                pending += msgspec.structs.astuple(part)
            case dict():
                pending += part.values()
            case tuple() | list():
                pending += part


def _link(key: str, read: Outline, files: Mapping[str, bytes]) -> bytes:
    source, pieces, done = files[key], [], 0
    for each in read.imports:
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
        return json.dumps(f"./{quote(path)}") + _AS_JSON[wanted.takes_attributes] * file.endswith(".json")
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
