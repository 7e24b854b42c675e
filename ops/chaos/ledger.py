"""What was seen from outside the engine: append-only files, one for each process that writes.

Times are `time.monotonic()`, which all processes of one machine share.
"""

import os
from pathlib import Path

import msgspec

# How a worker's steps learn where to write, and as whom.
FOLDER_VARIABLE = "CHAOS_LEDGER"
WORKER_VARIABLE = "CHAOS_WORKER"

ACCEPTED = "accepted"

Trail = dict[str, str]  # by step: the nonce that it returned


class Executed(msgspec.Struct, frozen=True, tag=True):
    """A step's code began. It writes this first, and returns the nonce."""

    run: str
    step: str
    nonce: str
    worker: str
    at: float
    key: str
    saw: Trail


class Acknowledged(msgspec.Struct, frozen=True, tag=True):
    """JetStream told a sender that it had stored the message."""

    run: str
    signal: int | None  # None is the start
    sequence: int
    at: float


class Announced(msgspec.Struct, frozen=True, tag=True):
    """JetStream told a sender that it had stored a Fact that asks for a review."""

    run: str
    fact: str  # its id
    sequence: int


class Told(msgspec.Struct, frozen=True, tag=True):
    """The final answer to a person who tried to decide a task."""

    run: str
    task: str
    who: str
    answer: str  # ACCEPTED, or the refusal's code
    message: str
    tries: int


class Ousted(msgspec.Struct, frozen=True, tag=True):
    """A worker was killed or deposed, later than `after`. If it joined again, that was before `until`."""

    worker: str
    after: float
    until: float | None = None


class Struck(msgspec.Struct, frozen=True, tag=True):
    """A fault, written once it has been undone."""

    kind: str
    what: str
    at: float
    until: float
    in_flight: int


class Revived(msgspec.Struct, frozen=True, tag=True):
    """A NATS node was restarted because its replica did not catch up by itself."""

    node: str


Entry = Executed | Acknowledged | Announced | Told | Ousted | Struck | Revived

_read_lines = msgspec.json.Decoder(Entry).decode_lines


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offsets: dict[Path, int] = {}

    def write(self, entry: Entry) -> None:
        """Once this returns, the entry survives the death of the process."""
        with (self.folder / f"{os.getpid()}.jsonl").open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def read_on(self) -> list[Entry]:
        """What has been written since the last call. Half a line waits for its end."""
        entries: list[Entry] = []
        for path in sorted(self.folder.glob("*.jsonl")):
            offset = self._offsets.get(path, 0)
            if path.stat().st_size > offset:
                with path.open("rb") as file:
                    file.seek(offset)
                    lines, newline, _ = file.read().rpartition(b"\n")
                self._offsets[path] = offset + len(lines) + len(newline)
                entries += _read_lines(lines)
        return entries
