"""A revision's code as one private package, so that revisions share no module with each other or the host.

Each module has builtins of its own, whose `__import__` turns `import pricing` into an import from that
package. Functions keep their module's builtins, so this holds for late imports too, on any thread.
"""

import builtins
import functools
import itertools
import posixpath
import sys
import threading
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar

from ctrlflow.definitions.python_imports import Import, package_file, resolve_import

PACKAGE_PREFIX = "_ctrlflow_"


class RevisionPackage:
    def __init__(self, folder: Path, files: Iterable[str], bundle: str) -> None:
        self._folder = folder
        self._bundle = bundle
        self._files = frozenset(files)
        self._target = functools.cache(self._find_target)
        self._name = _Finder.add(self, PACKAGE_PREFIX + _escape(folder.name))
        self._folder_names = {"": self._name}
        self._file_names = {key: self._name_file(key) for key in self._files if key.endswith(".py")}
        self._sources = {name: key for key, name in self._file_names.items()}
        self._folders = {name: key for key, name in self._folder_names.items()}
        self._imports: dict[str, set[str]] = {name: set() for name in self._sources}

    def import_file(self, file: str) -> ModuleType:
        """Waits for all that it imports, too: in a cycle, another thread may still be running some of it."""
        reached = [self._file_names[file]]
        module = _import_module(reached[0])
        for name in reached:
            if name in sys.modules:
                builtins.__import__(name)
                reached += self._imports[name].difference(reached)
        return module

    def unload(self) -> None:
        for name in list(sys.modules):
            if name.partition(".")[0] == self._name:
                sys.modules.pop(name, None)
        _Finder.packages.pop(self._name, None)

    def find_spec(self, name: str) -> ModuleSpec | None:
        file, folder = self._sources.get(name), self._folders.get(name)
        if file is not None:
            path = str(self._folder / file)
            spec = ModuleSpec(name, _Loader(name, path, self._builtins(file)), origin=path)
            spec.has_location = True
        elif folder is not None:
            spec = ModuleSpec(name, _FolderLoader(name, str(self._folder / package_file(folder))))
        else:
            return None
        if folder is not None:
            spec.submodule_search_locations = [str(self._folder / folder)]
        return spec

    def _name_file(self, file: str) -> str:
        """Of `x/__init__.py`, `x.py` and `x/`, the one that Python prefers is `x`; the rest are marked."""
        path = file.removesuffix(".py")
        folder, stem = posixpath.split(path)
        if folder and stem == "__init__":
            return self._name_folder(folder)
        mark = "%2Epy" if not stem or package_file(path) in self._files else ""
        return f"{self._name_folder(folder)}.{_escape(stem)}{mark}"

    def _name_folder(self, folder: str) -> str:
        if folder not in self._folder_names:
            parent, stem = posixpath.split(folder)
            mark = "%2F" if f"{folder}.py" in self._files and package_file(folder) not in self._files else ""
            self._folder_names[folder] = f"{self._name_folder(parent)}.{_escape(stem)}{mark}"
        return self._folder_names[folder]

    def _find_target(self, file: str, module: str, names: tuple[str, ...], level: int) -> str | None:
        """The name of the package that an import's dotted name starts from, if it is one of ours."""
        found = resolve_import(Import(module, names, level), file, self._bundle, self._files.__contains__)
        return None if found is None else self._name_folder(found.folder)

    def _note_imports(self, file: str, module: str, members: Sequence[str]) -> None:
        parents = itertools.accumulate(module.split("."), "{}.{}".format)
        names = {*parents, *(f"{module}.{member}" for member in members)}
        self._imports[self._file_names[file]] |= names & self._sources.keys()

    def _builtins(self, file: str) -> dict[str, Any]:
        def import_from_revision(
            name: str,
            globals: dict[str, Any] | None = None,
            locals: dict[str, Any] | None = None,
            fromlist: Sequence[str] | None = None,
            level: int = 0,
        ) -> ModuleType:
            # C code imports through its caller's builtins too, with an empty list, and means the real module.
            from_c = fromlist is not None and not fromlist
            parent = None if from_c else self._target(file, name, tuple(fromlist or ()), level)
            if parent is None:
                return builtins.__import__(name, globals, locals, fromlist or (), level)
            full_name = f"{parent}.{name}" if name else parent
            _import_module(full_name)
            self._note_imports(file, full_name, fromlist or ())
            if fromlist:
                return builtins.__import__(full_name, fromlist=fromlist)
            return sys.modules[f"{parent}.{name.partition('.')[0]}"]

        return {**vars(builtins), "__import__": import_from_revision}


def _escape(name: str) -> str:
    return name.replace("%", "%25").replace(".", "%2E")


def _import_module(name: str) -> ModuleType:
    """`importlib.import_module`, without its deadlock errors when threads enter a cycle from both ends."""
    if parent := name.rpartition(".")[0]:
        _import_module(parent)
    while True:
        builtins.__import__(name)
        # It is missing if we only waited for another thread's attempt, and that failed.
        if (module := sys.modules.get(name)) is not None:
            return module


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def get_code(self, fullname: str) -> CodeType:
        """Keeps no bytecode, so that nothing in the revision's folder can go stale."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class _FolderLoader(SourceFileLoader):
    """For a folder without `__init__.py`: runs nothing, but serves `importlib.resources`."""

    def exec_module(self, module: ModuleType) -> None:
        pass


class _Finder:
    """The one entry on sys.meta_path for all revisions. It answers only for their private names."""

    packages: ClassVar[dict[str, RevisionPackage]] = {}
    _lock = threading.Lock()

    @classmethod
    def add(cls, package: RevisionPackage, name: str) -> str:
        """The name that the package gets: numbered if another runner in this process has the revision."""
        with cls._lock:
            if cls not in sys.meta_path:
                sys.meta_path.insert(0, cls)
            names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
            name = next(free for free in names if free not in cls.packages)
            cls.packages[name] = package
        return name

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package = cls.packages.get(name.partition(".")[0])
        return None if package is None else package.find_spec(name)
