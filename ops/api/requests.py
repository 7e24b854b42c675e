"""What each operation is asked. Starts, signals and cancellations are their messages, plus `run`."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ctrlflow.definitions.limits import LONGEST_TEXT
from ctrlflow.definitions.rates import MOST_SLOTS
from ctrlflow.definitions.revision import Revision

Text = Annotated[str, Meta(max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$")]
# The longest that one request is held open. A caller who would wait longer asks again.
WaitMs = Annotated[int, Meta(ge=0, le=60_000)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]


class Request(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    pass


class AboutRun(Request, frozen=True):
    run: Text


class Status(AboutRun, frozen=True):
    state: bool = False


class Result(AboutRun, frozen=True):
    wait_ms: WaitMs = 0
    until: Literal["ended", "parked"] = "ended"  # parked: ended, or only a signal could move it


class History(AboutRun, frozen=True):
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0
    limit: PageSize = 1000
    wait_ms: WaitMs = 0


class Page(Request, frozen=True):
    limit: PageSize = 100
    cursor: Text | None = None


class ListRuns(Page, frozen=True):
    flow: Text | None = None
    status: Text | None = None


class ById(Request, frozen=True):
    id: Text


class SetLimit(Request, frozen=True):
    name: Text
    rate: Text | None = None
    concurrency: Annotated[int, Meta(ge=1, le=MOST_SLOTS)] | None = None


class Deploy(Request, frozen=True):
    revisions: list[Revision]
