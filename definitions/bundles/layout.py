"""What the XNL files in one folder are to each other."""

import os
import re
from pathlib import Path

import msgspec

MANIFEST = "manifest.xnl"
# Each domain's root tag, and the file that may hold it.
DOMAIN_FILES = {
    "FlowContract": "flow.contract.xnl",
    "Config": "config.xnl",
    "ConfigDef": "config.def.xnl",
    "StateDef": "state.def.xnl",
    "StateSeed": "state.seed.xnl",
    "TaskSpace": "task.space.xnl",
    "FlowAuthoring": "flow.authoring.xnl",
}
# The roots that are no flows. Each file stands alone, and leaves a bundle beside it whole.
STANDALONE = ("Automation", "Workflow", "Agent", "ResourceType", "DomainPack")
LEGACY_FILES = ("tree.xnl", "action.types.xnl")
# Tags for what only a run can own.
RUN_FACT = re.compile(r"\w*(Snapshot|Wait|WaitHandle|Decision|ResumeSignal)s?")

STEP_PARTS = ("Step", "StepSpace", "StepGroup")
_PARTS = {*DOMAIN_FILES, *STEP_PARTS, "StepExtension"}
_HEAD_BYTES = 64 * 1024
_HEAD = re.compile(r"(?:\s++|(?><!--.*?-->))*+<([\w.-]++)\s*+(?:#([^\s{(\[>?<]++))?", re.DOTALL)


class Bundle(msgspec.Struct, frozen=True):
    entry: Path  # as the user would write it
    is_folder: bool = False
    domain_files: tuple[Path, ...] = ()
    stray_files: tuple[Path, ...] = ()  # removed from the language, or posing as domains

    @property
    def root(self) -> Path:
        """The root of `vfs://./`."""
        return real(self.entry.parent)

    @property
    def holder(self) -> Path:
        """The folder that holds the bundle."""
        return self.root.parent if self.is_folder else self.root


class Folder:
    """One listing of a folder, and a glance at the head of each XNL file in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.subfolders: list[Path] = []
        self.xnl_files: list[Path] = []  # of every sort
        self.flow_files: dict[Path, str | None] = {}  # each with the FQN that its head shows
        self.standalone_files: list[Path] = []
        self.domain_files: list[Path] = []
        self.stray_files: list[Path] = []
        self.misnamed_files: dict[Path, str] = {}  # domains, each with the name under which it would be read
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: (entry.name.lower() != MANIFEST, entry.name))
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if os.path.isdir(entry):
                self.subfolders.append(path / entry.name)
            elif entry.name.lower().endswith(".xnl"):
                self.xnl_files.append(path / entry.name)
                self._sort(path / entry.name)
            elif (meant := entry.name.lower().removesuffix(".txt")) in (MANIFEST, *DOMAIN_FILES.values()):
                self.misnamed_files[path / entry.name] = meant

    @property
    def entry(self) -> Path | None:
        """The file that makes this folder a bundle."""
        first = next(iter(self.flow_files), None)
        return first if first and (first.name.lower() == MANIFEST or len(self.flow_files) == 1) else None

    def bundle(self, file: Path, *, alone: bool = False) -> Bundle:
        """The bundle that begins at `file`; `alone` if it was reached as a file, not by its folder."""
        if file != self.entry:
            return Bundle(file)
        if alone and file.name.lower() != MANIFEST:
            return Bundle(file, False, tuple(self.domain_files))
        return Bundle(file, True, tuple(self.domain_files), tuple(self.stray_files))

    def _sort(self, file: Path) -> None:
        name = file.name.lower()  # as on Windows and macOS
        if file.name in DOMAIN_FILES.values():
            self.domain_files.append(file)
            return
        tag, fqn = _head(file)
        if name != MANIFEST and (file.name in LEGACY_FILES or RUN_FACT.fullmatch(tag)):
            self.stray_files.append(file)
        elif name != MANIFEST and tag in STANDALONE:
            self.standalone_files.append(file)
        elif name == MANIFEST or tag not in _PARTS:
            self.flow_files[file] = fqn
        elif tag in DOMAIN_FILES:
            self.misnamed_files[file] = DOMAIN_FILES[tag]


def real(path: Path) -> Path:
    # Path.resolve raises on a symlink loop.
    return Path(os.path.realpath(path))


def read(path: Path, most: int) -> bytes:
    """A file's bytes, cut off one past `most`."""
    if not path.is_file():  # opening a pipe would block
        path.stat()
        raise OSError(0, "Not a regular file")
    with path.open("rb") as file:
        return file.read(min(most, path.stat().st_size) + 1)


def _head(file: Path) -> tuple[str, str | None]:
    """The root's tag and id. A file that shows neither counts as a flow, and loading it says why not."""
    try:
        head = _HEAD.match(read(file, _HEAD_BYTES).decode("utf-8-sig", errors="replace"))
    except OSError:
        head = None
    return (head[1][:100], head[2]) if head else ("", None)
