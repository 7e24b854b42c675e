"""The host's outside channels, from a TOML file. Their addresses go nowhere but to the adapter."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec

from ctrlflow.definitions.capabilities import LONGEST_NAME, Name, recipient_account
from ctrlflow.definitions.environment import read_variable
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.lookalikes import lookalike_remedy
from ctrlflow.definitions.text import TYPOGRAPHIC_QUOTES, NotText, name_of, read_text
from ctrlflow.ports.channel import Channel, Channels, Policy

_EXAMPLE = '[ana-mail] and under it url = "mailtos://…" and recipients = ["user:ana"]'
_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)$")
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
        if file.parent.is_dir() and (remedy := lookalike_remedy(file)):
            raise CtrlflowError("invalid-setting", f"There is no {file}, but a file like it. {remedy}")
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
        tables = tomllib.loads(text := read_text(file.read_bytes()))
    except OSError as error:
        raise CtrlflowError(
            "invalid-setting", f"Cannot read {file}: {error.strerror}. Check --channels."
        ) from None
    except NotText as error:
        raise CtrlflowError("invalid-setting", error.told_of(str(file))) from None
    except (ValueError, RecursionError) as error:
        raise CtrlflowError(
            "invalid-setting", f"{file} is not TOML: {error}. {_remedy_at(text, str(error))}."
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


def _remedy_at(text: str, error: str) -> str:
    """tomllib says only "Invalid value" of a character that looks right."""
    if place := _PLACE.search(error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if found and found in TYPOGRAPHIC_QUOTES:
            return 'That is a typographic quote. Write a straight "'
        if not found.isascii():
            return f"That is {name_of(found)}. Remove it, or quote the name or value that holds it"
    return f"Write {_EXAMPLE}"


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
    if url := read_variable(entry.url_env) if entry.url_env else entry.url:
        return url
    raise _invalid(name, file, f"has an empty address. Set {entry.url_env or 'its url'}")


def _invalid(name: str, file: Path, cause: str) -> CtrlflowError:
    return CtrlflowError("invalid-setting", f"The channel {name} in {file} {cause}.")
