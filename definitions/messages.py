"""The typed messages that actors receive. Their JSON is stored, so a field here is part of the format."""

import zlib
from typing import Literal

import msgspec
from msgspec import Raw

from ctrlflow.definitions.plan import Profile

PARTITIONS = 64
NULL = Raw(b"null")

Ending = Literal["completed", "failed", "cancelled"]


def partition_of(id: str) -> int:
    """By the id alone, so that actors of several kinds that share an id share their commits."""
    return zlib.crc32(id.encode()) % PARTITIONS


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """What passes along a chain of causes."""

    depth: int = 0
    traceparent: str | None = None
    project: str = "default"
    principal: str | None = None


class Content(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", tag=str.lower):
    @property
    def verb(self) -> str:
        return str(self.__struct_config__.tag)


class Start(Content, frozen=True):
    flow: str
    input: Raw = Raw(b"{}")
    scope: str | None = None


class Signal(Content, frozen=True):
    signal_kind: str
    signal_key: str
    payload: Raw = NULL
    fault: Raw = NULL
    outcome: str | None = None
    resume_token: str | None = None
    id: str | None = None


class Cancel(Content, frozen=True):
    reason: str | None = None


class Tick(Content, frozen=True):
    """Every signal that the broker took up to `reached` has been delivered, so deadlines up to it are due."""

    reached: int


class Caller(msgspec.Struct, frozen=True):
    run: str
    uid: str
    wait: int


class Call(Content, frozen=True):
    """Starts a child run."""

    flow: str
    profile: Profile
    input: Raw
    caller: Caller
    call_depth: int


class Recall(Content, frozen=True):
    """Cancels a child run whose caller no longer waits for it."""


class Reply(Content, frozen=True):
    """Tells a caller how its child ended. No `ending` means that it never began."""

    caller: Caller
    ending: Ending | None
    result: Raw  # the output, or the fault


Body = Start | Signal | Cancel | Tick | Call | Recall | Reply


class Message(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    id: str
    kind: str
    to: str
    at: int  # when the broker took it, or its sender committed it
    body: Body
    family: str  # the id of the outermost actor that set the sender in motion, or else of the recipient
    origin: Origin = Origin()
    cause: str | None = None
    receipt_to: str | None = None  # a subject on which the sender waits to hear what became of it

    @property
    def dedupe_key(self) -> str | None:
        return self.body.id if isinstance(self.body, Signal) else None


class Receipt(msgspec.Struct, frozen=True, omit_defaults=True):
    """Says that the message or marker `id` has been dealt with, and why if it was refused."""

    id: str
    code: str | None = None
    message: str = ""
