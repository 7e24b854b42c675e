"""Gathers the files of one revision. Each is read once, so what is checked is what is frozen."""

import os
import posixpath
from fnmatch import fnmatch
from pathlib import Path

from ctrlflow.definitions.bundles.discovery import report_unreadable
from ctrlflow.definitions.bundles.layout import Bundle, read, real
from ctrlflow.definitions.diagnostics import Place, Report, Source, shorten
from ctrlflow.definitions.limits import Limits, setting

OUTSIDE_BUNDLE = "_bundle"
MAX_PATH_LENGTH = 4096  # as in Linux


class Freezer:
    """A key is a file's POSIX path in the revision, which is laid out as the workspace is."""

    def __init__(self, bundle: Bundle, workspace: Path | None, limits: Limits, report: Report) -> None:
        self._entry = bundle.entry
        self._limits = limits
        self._report = report
        self._size = 0
        self._root = bundle.root
        self._workspace = real(workspace) if workspace else bundle.holder
        self._outside = not self._root.is_relative_to(self._workspace)
        self.bundle = (
            OUTSIDE_BUNDLE if self._outside else "/".join(self._root.relative_to(self._workspace).parts)
        )
        self.files: dict[str, bytes] = {}

    def key(self, path: str, *, in_workspace: bool = False) -> str:
        return posixpath.normpath(posixpath.join("" if in_workspace else self.bundle, path))

    def locate(self, path: str, place: Place, *, in_workspace: bool) -> str | None:
        """The key for a path that the author wrote, unless it leaves its root."""
        if "\0" in path or len(path) > MAX_PATH_LENGTH:
            message = f"{shorten(path)!r} holds a NUL or is too long, so it can name no file"
            self._report.error(place, "invalid-attribute", message, "Write the file's path.")
            return None
        root, name = (self._workspace, "workspace") if in_workspace else (self._root, "bundle")
        if _leaves(path) or not real(root / posixpath.normpath(path)).is_relative_to(root):
            self._refuse_outside(path, name, place)
            return None
        return self.key(path, in_workspace=in_workspace)

    def exists(self, key: str) -> bool:
        return os.path.isfile(self._path(key))

    def shown(self, key: str) -> str:
        """The file as the user would write it."""
        path = self._path(key)
        if path.is_relative_to(self._root):
            return str(self._entry.parent / path.relative_to(self._root))
        return str(path) if self._entry.is_absolute() else os.path.relpath(path)

    def add_xnl(self, file: Path, key: str | None = None) -> bytes | None:
        """With no key, it is in the bundle's root. The parser refuses one too large to read whole."""
        key, place = key or self.key(file.name), Source(str(file)).at()
        if file != self._entry and not self._stays_inside(key, place):
            return None
        try:
            content = read(file, self._limits.max_xnl_bytes)
        except OSError as error:
            report_unreadable(file, error, self._report)
            return None
        self._keep(key, content, place)
        return content

    def add(self, key: str, place: Place) -> bytes | None:
        """Freeze a file that `place` needs."""
        if key not in self.files and not self._full and self._stays_inside(key, place):
            try:
                self._keep(key, read(self._path(key), self._limits.max_revision_bytes - self._size), place)
            except OSError as error:
                report_unreadable(Path(self.shown(key)), error, self._report)
        return self.files.get(key)

    def include(self, pattern: str, place: Place) -> None:
        """Freeze the files that a glob names, and all those in the folders that it names."""
        in_workspace = pattern.startswith("vfs://@/")
        glob = pattern.removeprefix("vfs://@/").removeprefix("vfs://./")
        if _leaves(glob):
            self._refuse_outside(glob, "workspace" if in_workspace else "bundle", place)
            return
        try:
            paths = _matches(self._workspace if in_workspace else self._root, posixpath.normpath(glob))
        except (ValueError, OSError):
            remedy = 'Write one such as "templates/**/*.html", with ** as a whole part of the path.'
            self._report.error(place, "invalid-attribute", f"{shorten(pattern)!r} is not a glob", remedy)
            return
        if not paths:
            remedy = "Correct it or remove it. It starts from the bundle's root."
            self._report.warning(place, "include-unmatched", f"{shorten(pattern)} names no file", remedy)
        for path in paths:
            if key := self.locate(path, place, in_workspace=in_workspace):
                self.add(key, place)

    @property
    def _full(self) -> bool:
        return self._size > self._limits.max_revision_bytes

    def _path(self, key: str) -> Path:
        first, _, rest = key.partition("/")
        return self._root / rest if self._outside and first == OUTSIDE_BUNDLE else self._workspace / key

    def _stays_inside(self, key: str, place: Place) -> bool:
        target = real(self._path(key))
        if target.is_relative_to(self._workspace) or target.is_relative_to(self._root):
            return True
        self._refuse_outside(self.shown(key), "workspace", place)
        return False

    def _keep(self, key: str, content: bytes, place: Place) -> None:
        if key.encode(errors="replace").decode() != key:
            self._report.error(place, "unreadable-file", f"The name {key} is not UTF-8", "Rename it.")
        elif not self._full:
            self._size += len(content)
            if self._size <= self._limits.max_revision_bytes:
                self.files[key] = content
                return
            self._report.error(
                place,
                "revision-too-large",
                f"{self.shown(key)} takes the revision past {self._limits.max_revision_bytes:,} bytes",
                f"Keep large data outside the bundle, or raise {setting('max_revision_bytes')}.",
            )

    def _refuse_outside(self, path: str, root: str, place: Place) -> None:
        self._report.error(
            place,
            "path-outside-root",
            f"{shorten(path)} leads out of the {root}",
            "Move the file in. Code that bundles share goes in the workspace, as vfs://@/file.py#name.",
        )


def _leaves(path: str) -> bool:
    return posixpath.normpath(path).partition("/")[0] in ("", "..")


def _matches(root: Path, glob: str) -> list[str]:
    """As in a shell, a wildcard passes over hidden names, so that no stray .env is frozen."""
    if len(glob) > MAX_PATH_LENGTH:
        raise ValueError("too long")
    spelled_out = [part for part in glob.split("/") if part.startswith(".")]

    def wanted(name: str) -> bool:
        if name.startswith("."):
            return any(fnmatch(name, part) for part in spelled_out)
        return name != "__pycache__"

    within = root.glob(f"{glob}/*" if glob.split("/")[-1] == "**" else f"{glob}/**/*")
    found = {*within, *(root.glob(glob) if glob != "." else ())}
    files = (path.relative_to(root) for path in found if os.path.isfile(path))
    return sorted(file.as_posix() for file in files if all(map(wanted, file.parts)))
