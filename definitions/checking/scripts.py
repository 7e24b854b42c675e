"""A TypeScript or JavaScript file that a flow needs: what it imports, and what looks wrong with it."""

from functools import cached_property

from ctrlflow.definitions.bundles.freezing import Freezer
from ctrlflow.definitions.diagnostics import Place, Report, Source, shorten
from ctrlflow.definitions.script_imports import (
    imported_file,
    is_package,
    is_relative,
    nearest_manifest,
    on_npm,
)
from ctrlflow.definitions.script_source import outline
from ctrlflow.definitions.text import NotText, read_text

_IF_TYPES = "If it gives only types, write `import type`."


class Script:
    """Its problems are warnings: Deno drops an import that gives only types, and knows newer syntax."""

    def __init__(self, key: str, content: bytes, freezer: Freezer, report: Report) -> None:
        self._key = key
        self._content = content
        self._freezer = freezer
        self._report = report
        self._outline = outline(content)

    def check(self) -> list[str]:
        """Returns the files that it imports."""
        try:
            read_text(self._content)
        except NotText as error:
            place = self._source.at(error.line, error.column)
            self._report.error(place, "code-syntax-error", f"The file {error.cause}", error.remedy)
            return []
        if (offset := self._outline.unreadable_at) is not None:
            message, remedy = (
                "This does not read as TypeScript",
                "Correct it, unless `deno check --sloppy-imports` accepts it.",
            )
            self._report.warning(self._at(offset), "code-syntax-error", message, remedy)
        files = []
        for specifier, start, *_ in self._outline.imports:
            if is_package(specifier):
                self._check_package(specifier, start)
            elif not is_relative(specifier):
                continue
            elif file := imported_file(self._key, specifier, self._freezer.exists):
                files.append(file)
            else:
                message, remedy = f"{shorten(specifier)} leads to no file", f"Correct the path. {_IF_TYPES}"
                self._report.warning(self._at(start), "import-not-found", message, remedy)
        return files

    def _check_package(self, specifier: str, start: int) -> None:
        key = nearest_manifest(self._key, self._freezer.exists)
        manifest = self._freezer.add(key, self._source.at()) if key else None
        try:
            if manifest is not None and on_npm(specifier, manifest):
                return
        except ValueError as error:
            place = Source(self._freezer.shown(key or "")).at()
            self._report.error(place, "code-syntax-error", f"This cannot be read: {error}", "Correct it.")
            return
        message = f"No package.json gives {shorten(specifier)} a version from npm"
        remedy = f'Add it to the dependencies there, or import "npm:NAME@VERSION". {_IF_TYPES}'
        self._report.warning(self._at(start), "import-not-found", message, remedy)

    @cached_property
    def _source(self) -> Source:
        return Source(self._freezer.shown(self._key), self._content.decode("utf-8-sig", errors="replace"))

    def _at(self, offset: int) -> Place:
        before = Source("", self._content[:offset].decode("utf-8-sig", errors="replace"))
        return Place(self._source, len(before.text))
