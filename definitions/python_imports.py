"""Which of a workspace's files a Python import means. Freezing a revision and running it both ask here."""

import importlib.util
import posixpath
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

Exists = Callable[[str], bool]

_NEVER_SHADOWED = frozenset({"ctrlflow", "__future__", "__main__", *sys.builtin_module_names})


class Import(NamedTuple):
    """`from ..a.b import c` is `Import("a.b", ("c",), 2)`, and `import a.b` is `Import("a.b", (), 0)`."""

    module: str
    names: tuple[str, ...]
    level: int


class Resolved(NamedTuple):
    folder: str  # where the import's dotted name starts from
    files: list[str]


def resolve_import(wanted: Import, file: str, bundle: str, exists: Exists) -> Resolved | None:
    """Where an import in `file` leads. None if to an installed package, or out of the workspace."""
    if wanted.level:
        folders = file.split("/")[:-1]
        if wanted.level - 1 > len(folders):
            return None
        folder = "/".join(folders[: len(folders) - wanted.level + 1])
        return Resolved(folder, _files(wanted, folder, exists))
    if wanted.module.partition(".")[0] in _NEVER_SHADOWED:
        return None
    beside = posixpath.dirname(file)
    folders = [bundle, ""] if exists(package_file(beside)) else [beside, bundle, ""]
    for folder in dict.fromkeys(folders):
        files = _files(wanted, folder, exists)
        if files and not _is_namesake(wanted, Resolved(folder, files), file):
            return Resolved(folder, files)
    return None


def package_file(folder: str) -> str:
    return posixpath.join(folder, "__init__.py")


def enclosing_packages(file: str, exists: Exists) -> Iterator[str]:
    """The `__init__.py` files that run before `file`. Like a folder on sys.path, the root is no package."""
    folder = file
    while folder := posixpath.dirname(folder):
        if exists(package_file(folder)):
            yield package_file(folder)


def _module_file(path: str, exists: Exists) -> str | None:
    return next(filter(exists, (package_file(path), f"{path}.py")), None)


def _files(wanted: Import, folder: str, exists: Exists) -> list[str]:
    files = []
    for part in filter(None, wanted.module.split(".")):
        folder = posixpath.join(folder, part)
        if found := _module_file(folder, exists):
            files.append(found)
            if found != package_file(folder):
                return files
    submodules = (_module_file(posixpath.join(folder, name), exists) for name in wanted.names if name != "*")
    return [*files, *filter(None, submodules)]


def _is_namesake(wanted: Import, found: Resolved, file: str) -> bool:
    """Whether what was found only shares its name with the installed package that the author means."""
    top, dotted, _ = wanted.module.partition(".")
    path = posixpath.join(found.folder, top)
    if found.files[0] == package_file(path):
        # A package wins over an installed one, which is often the same package installed in place.
        return top in sys.stdlib_module_names and len(found.files) == 1
    if found.files[0] == f"{path}.py":
        # `stripe.py` that imports `stripe`, or `import email.message` beside an `email.py`.
        return (found.files[0] == file or bool(dotted)) and _is_installed(top)
    return _is_installed(top)


def _is_installed(name: str) -> bool:
    if name in sys.stdlib_module_names:
        return True
    try:
        spec = importlib.util.find_spec(name)  # Runs nothing, as the name has no dots.
    except ValueError:  # It is loaded, but has no spec.
        return True
    # Any folder on sys.path has a spec, with no origin.
    return spec is not None and spec.origin is not None
