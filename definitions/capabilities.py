"""What each built-in capability takes. Code, `effect://` steps and `check` all go by this."""

import hashlib
from collections.abc import Mapping
from datetime import datetime, tzinfo
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from ctrlflow.definitions.accounts import read_account
from ctrlflow.definitions.dates import DATE_REMEDY, read_date
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import moment
from ctrlflow.definitions.paths import describe

LONGEST_NAME = 200
LONGEST_TITLE = 1000
LONGEST_NOTICE = 64_000
CARDS = "context-cards"  # the collection that holds them
_IN_EVERY_ZONE = range(read_date("0001-01-02T00:00:00Z"), read_date("9999-12-31T00:00:00Z"))


def _said(wanted: str, **rules: Any) -> Meta:
    return Meta(description=wanted, **rules)


_NO_CONTROLS = r"^[^\x00-\x1f\ud800-\udfff]*\Z"
Name = Annotated[
    str,
    _said(
        f"1 to {LONGEST_NAME} characters on one line",
        min_length=1,
        max_length=LONGEST_NAME,
        pattern=_NO_CONTROLS,
    ),
]
Title = Annotated[
    str, _said(f"a string of 1 to {LONGEST_TITLE:,} characters", min_length=1, max_length=LONGEST_TITLE)
]
Key = Name | int


class Arguments(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Named(Arguments, frozen=True, kw_only=True):
    name: Name
    key: Key | None = None


class CreateEntity(Named, frozen=True, kw_only=True):
    type: Name
    fields: dict[str, Any]
    body: str | None = None
    on_duplicate: Literal["update", "skip", "create_new"] = "update"


class Notice(Arguments, frozen=True, kw_only=True):
    recipient: Name
    topic: Title
    title: Title
    body: (
        Annotated[str, _said(f"a string of up to {LONGEST_NOTICE:,} characters", max_length=LONGEST_NOTICE)]
        | None
    ) = None
    window: Literal["hourly", "daily", "weekly", "monthly"] | None = None
    timezone: str = "UTC"
    window_at: str | None = None

    @property
    def account(self) -> str:
        return recipient_account(self.recipient)

    def bucket(self, default_at: int) -> str | None:
        """The window that `window_at`, or else that time, falls into."""
        if self.window is None:
            return None
        local = moment(default_at if self.window_at is None else read_date(self.window_at))
        return f"{self.window} {_bucket(self.window, local.astimezone(_zone(self.timezone)))}"

    def notification_id(self, bucket: str | None) -> str:
        """The fingerprint."""
        return hashlib.sha256(msgspec.json.encode((self.account, self.topic, bucket))).hexdigest()[:32]


class SendNotification(Notice, frozen=True, kw_only=True):
    name: Name
    key: Key | None = None


class IngestToCollection(Arguments, frozen=True, kw_only=True):
    collection: Name
    key: Key
    document: Any


class UpsertContextCard(Arguments, frozen=True, kw_only=True):
    key: Key
    title: Title
    body: str


CAPABILITIES: dict[str, type[Arguments]] = {
    "create_entity": CreateEntity,
    "send_notification": SendNotification,
    "ingest_to_collection": IngestToCollection,
    "upsert_context_card": UpsertContextCard,
}
# What an `effect://` step takes from its input's fields of the same names, unless its config gives them.
FROM_INPUT = {
    "create_entity": ("fields", "body"),
    "send_notification": ("recipient", "topic", "title", "body"),
    "ingest_to_collection": ("key", "document"),
    "upsert_context_card": ("key", "title", "body"),
}

A = TypeVar("A", bound=Arguments)


def recipient_account(recipient: str) -> str:
    """`ana` and `user:ana` are one recipient. Any other text is one of its own."""
    try:
        return read_account(recipient)
    except CtrlflowError:
        return recipient


@cache
def parameters(kind: type[Arguments]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def read_arguments(kind: type[A], given: Mapping[str, object], what: str) -> A:
    """Raises CtrlflowError `invalid-effect`."""
    for name, field in parameters(kind).items():
        if field.required and name not in given:
            raise CtrlflowError("invalid-effect", f"{what} has no {name}. Give it one.")
    return kind(**{name: read_argument(kind, name, value, what) for name, value in given.items()})


def read_argument(kind: type[Arguments], name: str, value: object, what: str) -> Any:
    def invalid(cause: str, remedy: str) -> CtrlflowError:
        return CtrlflowError("invalid-effect", f"The {name} of {what} {cause}. {remedy}")

    if name == "window_at" and isinstance(value, datetime):
        value = value.isoformat()
    elif name in ("key", "recipient", "topic") and type(value) is int:
        if abs(value) >= 10**LONGEST_NAME:
            raise invalid(f"has over {LONGEST_NAME} digits", "Give a shorter one.")
        value = str(value)  # so that 42 and "42" are one
    wanted = parameters(kind)[name].type
    try:
        read = msgspec.convert(value, wanted)
    except (msgspec.ValidationError, UnicodeError):
        raise invalid(
            f"is {_described(value)}", f"Give {_wanted(msgspec.inspect.type_info(wanted))}."
        ) from None
    if name == "window_at" and read is not None:
        try:
            at = read_date(read)
        except ValueError as cause:
            raise invalid(f"is {shorten(read)!r}, which {cause}", DATE_REMEDY) from None
        if at not in _IN_EVERY_ZONE:
            raise invalid(f"is {shorten(read)!r}, at the very end of the calendar", DATE_REMEDY)
    if name == "timezone" and not _is_zone(read):
        raise invalid(f"is {shorten(read)!r}, which is no time zone", 'Give one such as "Europe/Berlin".')
    return read


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo  # slow to import, and most commands need none

    return ZoneInfo(name)


def _is_zone(name: str) -> bool:
    try:
        return name != "localtime" and bool(_zone(name))  # that one would differ from worker to worker
    except (ValueError, LookupError, OSError):
        return False


def _bucket(window: str, local: datetime) -> str:
    if window == "weekly":
        return "{}-W{:02}".format(*local.isocalendar())
    # With its offset, an hour that is repeated is two.
    return local.strftime({"hourly": "%Y-%m-%dT%H%z", "daily": "%Y-%m-%d", "monthly": "%Y-%m"}[window])


def _described(value: object) -> str:
    try:
        return describe(value)
    except (TypeError, ValueError, RecursionError):
        return f"of type {type(value).__name__}"


def _wanted(info: msgspec.inspect.Type) -> str:
    match info:
        case msgspec.inspect.Metadata(extra_json_schema={"description": str(text)}):
            return text
        case msgspec.inspect.LiteralType(values):
            return " or ".join(f'"{value}"' for value in values)
        case msgspec.inspect.UnionType(types):
            return ", or ".join(
                _wanted(each) for each in types if not isinstance(each, msgspec.inspect.NoneType)
            )
        case msgspec.inspect.DictType():
            return "an object with string keys"
        case msgspec.inspect.IntType():
            return "a whole number"
    return "a string"
