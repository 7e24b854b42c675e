"""What is stored of a run: a header, and a part for each strand, kept signal and field of its state.

These are stored as arrays, so a new field goes last and has a default.
"""

from typing import Literal

import msgspec

from ctrlflow.definitions.messages import Caller, Ending, Origin
from ctrlflow.definitions.values import Value


class Stored(msgspec.Struct, array_like=True, omit_defaults=True):
    pass


class Frame(Stored):
    """One occurrence of a statement that has begun and not ended."""

    statement: str
    path: str
    value: Value  # its input, or whatever else the statement has yet to use
    number: int = 0  # names its wait or deadline; unique in the run, and never used again
    count: int = 0  # of branches asked, attempts, rounds, strategies or strands begun
    deadline: int | None = None
    faults: tuple[Value, ...] = ()


class Calling(Stored, tag=0):
    """Waits for code, or for an instant flow."""

    interruptions: int = 0


class Sleeping(Stored, tag=1):
    kind: Literal["timer", "backoff"]


class Listening(Stored, tag=2):
    signal_kind: str
    signal_key: str
    token: str
    config: Value


class Delegating(Stored, tag=3):
    child: str


class Forking(Stored, tag=4):
    """Waits for `total` strands of its own, `width` of them at a time."""

    total: int
    width: int


Wait = Calling | Sleeping | Listening | Delegating | Forking


class Strand(Stored, tag=0):
    """One line of control: the flow's own, or a lane's, a candidate's or an item's. Its top frame waits."""

    number: int = 0
    frames: list[Frame] = []
    wait: Wait | None = None
    fork: int = 0  # the number of the frame that forked it
    index: int = 0
    result: Value | None = None  # once it has ended, and until its fork does
    faulted: bool = False

    @property
    def key(self) -> str:
        return f"strand/{self.number}"


class KeptSignal(Stored, tag=1):
    number: int
    at: int
    signal_kind: str
    signal_key: str
    token: str | None
    signal: Value  # the whole message

    @property
    def key(self) -> str:
        return f"signal/{self.number}"


class Field(Stored, tag=2):
    name: str
    value: Value


Part = Strand | KeptSignal | Field


class Header(Stored):
    """Until a run starts, it has no flow, and holds only the signals that came early."""

    root: Strand = msgspec.field(default_factory=Strand)
    numbered: int = 0
    flow: str = ""
    revision: str = ""
    family: str = ""
    input_fingerprint: bytes = b""
    started_at: int = 0
    origin: Origin = Origin()
    reached: int = 0  # deadlines up to here are due
    ending: Ending | None = None  # decided; the run has ended once it has also closed all that was open
    result: Value | None = None  # the output, the fault, or the reason for cancelling
    ended_at: int | None = None
    caller: Caller | None = None
    call_depth: int = 0
    scope: str | None = None

    def next_number(self) -> int:
        self.numbered += 1
        return self.numbered
