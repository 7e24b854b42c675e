"""The host's outside channels, from a TOML file. Their addresses go nowhere but to the adapter."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec

from ctrlflow.definitions.capabilities import LONGEST_NAME, Name, recipient_account
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.channel import Channel, Channels, Policy

_EXAMPLE = '[ana-mail] and under it url = "mailtos://…" and recipients = ["user:ana"]'
_VARIABLE = re.compile(r"[A-Za-z_]\w*")


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    recipients: Annotated[list[Name], msgspec.Meta(min_length=1)]
    url: str | None = None
    url_env: str | None = None  # the variable that holds it
    on_unknown: Policy = "ask"


class _NoChannels:
    """An empty file takes the channels out of the store, which no file at all does not."""

    by_name: Mapping[str, Channel] = {}

    async def send(self, channel: str, title: str, body: str | None) -> NoReturn:
        raise KeyError(channel)


def open_channels(file: Path, required: bool, stack: ExitStack) -> Channels | None:
    if not (required or file.exists()):
        return None
    if not (entries := _read(file)):
        return _NoChannels()
    if find_spec("apprise") is None:
        raise CtrlflowError(
            "extra-missing", f"The channels in {file} need Apprise. Run `pip install apprise`."
        )
    from ctrlflow.ports.channels.apprise import AppriseChannels  # slow to import

    channels = {
        name: Channel(tuple(map(recipient_account, entry.recipients)), entry.on_unknown)
        for name, entry in entries.items()
    }
    opened = AppriseChannels(
        channels, {name: _url(name, entry, file) for name, entry in entries.items()}, str(file)
    )
    stack.callback(opened.close)
    return opened


def _read(file: Path) -> dict[str, _Entry]:
    try:
        tables = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise CtrlflowError(
            "invalid-setting", f"Cannot read {file}: {error.strerror}. Check --channels."
        ) from None
    except ValueError as error:
        raise CtrlflowError(
            "invalid-setting", f"{file} is not TOML in UTF-8: {error}. Write {_EXAMPLE}."
        ) from None
    entries = {}
    for name, table in tables.items():
        _check_name(name, file)
        try:
            entries[name] = msgspec.convert(table, _Entry)
        except msgspec.ValidationError as error:
            remedy = "Use ask, resend or skip" if "$.on_unknown" in str(error) else f"Write {_EXAMPLE}"
            raise _invalid(name, file, f"is not valid: {error}. {remedy}") from None
    return entries


def _check_name(name: str, file: Path) -> None:
    """A name is stored, and shown in events."""
    if "://" in name:
        cause = f"has an address for its name. Write {_EXAMPLE}"
    elif not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        cause = f"has a name that cannot be used. Name it with 1 to {LONGEST_NAME} characters on one line"
    else:
        return
    raise CtrlflowError("invalid-setting", f"A channel in {file} {cause}.")


def _url(name: str, entry: _Entry, file: Path) -> str:
    if (entry.url is None) == (entry.url_env is None):
        raise _invalid(name, file, "has no address, or two. Give it either url or url_env")
    if entry.url_env is not None and not _VARIABLE.fullmatch(entry.url_env):  # it may be the address itself
        raise _invalid(
            name, file, "has a url_env that is not the name of a variable. Give one such as DESK_URL"
        )
    if url := entry.url or os.environ.get(entry.url_env or ""):
        return url
    raise _invalid(name, file, f"has an empty address. Set {entry.url_env or 'its url'}")


def _invalid(name: str, file: Path, cause: str) -> CtrlflowError:
    return CtrlflowError("invalid-setting", f"The channel {name} in {file} {cause}.")
