"""A pack: exact revisions of definitions and their flows, as one JSON file that is checked by its hash."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.bundles.layout import read
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.json_text import parse_json
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.workforce.definitions import Definition

FORMAT = 1

_LAYOUT_ROOM = 2  # an editor's indents make a file larger than what it holds


class Pack(msgspec.Struct, frozen=True):
    name: str
    version: str
    definitions: list[Definition]
    automations: list[Automation]
    flows: list[Revision]

    def contents(self) -> list[dict[str, str]]:
        named = [
            *((each.kind, each.name, each.content_hash()) for each in self.definitions),
            *(("Automation", each.name, each.content_hash()) for each in self.automations),
            *((each.plan.profile, each.plan.flow, each.content_hash()) for each in self.flows),
        ]
        return [{"kind": kind, "name": name, "revision": revision} for kind, name, revision in named]


class PackFile(msgspec.Struct, frozen=True):
    format: int
    sha256: str
    pack: dict[str, Any]  # hashed as it was written, so that a later release's new fields change no hash


def seal(pack: Pack, limits: Limits) -> PackFile:
    check_size(len(json := msgspec.json.encode(pack)), limits)
    return PackFile(FORMAT, _hash(data := msgspec.json.decode(json)), data)


def read_pack(file: Path, limits: Limits) -> PackFile:
    try:
        content = read(file, most := _LAYOUT_ROOM * limits.max_revision_bytes)
    except OSError as error:
        raise CtrlflowError(
            "invalid-pack", f"Cannot read {file}: {error.strerror}. Give a pack's file."
        ) from None
    check_size(len(content) if len(content) > most else 0, limits)
    try:
        return msgspec.convert(parse_json(content, str(file)), PackFile)
    except CtrlflowError as error:
        message = f"{error.message} A pack is a file as `ctrlflow pack build` has written it."
    except msgspec.ValidationError:
        message = f"{file} is no pack. Give a file that `ctrlflow pack build` has written."
    raise CtrlflowError("invalid-pack", message)


def unseal(file: PackFile) -> Pack:
    if file.format != FORMAT:
        message = (
            f"The pack has the format {file.format}, and this ctrlflow reads {FORMAT}. Upgrade ctrlflow."
        )
        raise CtrlflowError("invalid-pack", message)
    if _hash(file.pack) != file.sha256:
        message = (
            "The pack does not match its hash, so it was changed after it was built. Get or build it again."
        )
        raise CtrlflowError("pack-hash-mismatch", message)
    try:
        return msgspec.convert(file.pack, Pack)
    except msgspec.ValidationError as error:
        raise CtrlflowError("invalid-pack", f"The pack cannot be read: {error}. Build it again.") from None


def check_size(size: int, limits: Limits) -> None:
    if size > limits.max_revision_bytes:
        raise CtrlflowError(
            "revision-too-large",
            f"The pack is over {limits.max_revision_bytes:,} bytes. Split it, or raise "
            f"{setting('max_revision_bytes')}.",
        )


def _hash(data: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()
