"""The terms in which the reference says what a flow must do.

An address names an occurrence among all runs: the outermost run's id, then for it and for each child run
`#generation/path`, as in `order#0/paying/charge#0/card`. What is inside a statement begins with its address.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

FOREVER_MS = 365 * 24 * 60 * 60 * 1000
LIMIT = "gate"  # the one shared limit that is set
_ATTEMPT = re.compile(r"@\d+")


class Undecidable(Exception):
    pass


class Abrupt(Exception):
    """Any end of a body but an output."""

    proof = None  # the address of the step whose result brings this about at once, if there is one
    owed = ()  # the handlers whose faults go with it, if they run


class Never(Abrupt):
    pass


class Returned(Abrupt):
    pass


class Restarted(Abrupt):
    pass


class Faulted(Abrupt):
    def __init__(self, code, retryable, path, causes=(), retry_after_ms=None):
        self.fault = {"code": code, "retryable": retryable, "path": path, "causes": list(causes)}
        self.retry_after_ms = retry_after_ms


def owing(abrupt, others):
    abrupt.owed += tuple(handler for other in others for handler in other.owed)
    return abrupt


def summed_up(code, path, causes):
    retryable = [cause for cause in causes if cause.fault["retryable"]]
    asked = max((c.retry_after_ms for c in retryable if c.retry_after_ms is not None), default=None)
    return owing(Faulted(code, bool(retryable), path, [cause.fault for cause in causes], asked), causes)


def essence(fault):
    """A run's fault in the form that Faulted has. Which faults it displaced is a matter of timing."""
    causes = [essence(cause) for cause in fault.get("causes", ()) if not cause.get("displaced")]
    return Faulted(fault["code"], fault["retryable"], fault["path"], causes).fault


class Place(NamedTuple):
    root: str  # the address of the run's generation
    path: str = ""
    attempt: int = 1
    fault: dict | None = None  # as `runtime.fault`
    lanes: tuple = ()  # each fork around it, with the number of its lane, item or candidate
    ensure: "Occurrence | None" = None  # the nearest, in a calling flow too
    shield: str | None = None  # the address of the Ensure in whose handler it is
    instant: str | None = None  # the address of the outermost instant call around it

    @property
    def address(self):
        return self.root + self.path

    @property
    def site(self):
        """Is the same in every attempt."""
        return _ATTEMPT.sub("", self.address)

    def then(self, suffix):
        return self._replace(path=self.path + suffix)

    def inside(self, suffix="", **changes):
        return self._replace(path=f"{self.path}{suffix}/", **changes)

    def lane(self, suffix):
        return self.inside(suffix, lanes=(*self.lanes, (self.address, suffix)))

    def is_beside(self, other):
        theirs = dict(other.lanes)
        return any(theirs.get(fork, lane) != lane for fork, lane in self.lanes)


@dataclass
class Call:
    """Of a function, or of an instant flow."""

    at: Place
    input: object
    sure: bool = True  # to get a result, unless the run is cancelled from outside
    limited: bool = False


@dataclass
class Handler:
    calls: list  # the addresses of all that it may call, in order
    sure: list  # those that get a result once it has begun
    fault: dict | None


@dataclass
class Occurrence:
    """Of an Ensure."""

    at: Place
    grace_ms: int
    body: tuple  # the ids of its body's own statements
    left_alone: str = "finishes"  # or its body "faults", or "waits" for ever
    proof: str | None = None  # as in Abrupt
    handlers: dict = field(default_factory=dict)  # those that could run: for "fault" and for "cancel"
    cancelled_by: str | None = None  # what in the flows may cancel it
    canceller: Place | None = None

    def holds(self, address):
        """Whether that is in its body."""
        prefix = f"{self.at.address}/"
        return address.startswith(prefix) and re.match(r"[\w-]+", address[len(prefix) :])[0] in self.body


@dataclass
class Expected:
    ending: str = "never"
    result: object = None
    owed: tuple = ()
    calls: dict = field(
        default_factory=dict
    )  # by address. Each follows those before it that are not beside it
    ensures: list = field(default_factory=list)
    early_signals: Counter = field(default_factory=Counter)  # by key: the most that its waits can take
    jobs: dict = field(default_factory=dict)  # by key: the id of the ExternalJob that waits for it
    claims: dict = field(default_factory=dict)  # by key: how its job is answered
    reached: Counter = field(default_factory=Counter)  # statements by kind, in called flows too
    features: list = field(default_factory=list)  # each use of an attribute or a rule
    hangs: bool = False  # whether some step runs until it is cancelled
    endless_handlers: int = 0  # only force ends these
