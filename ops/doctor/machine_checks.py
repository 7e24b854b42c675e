"""What the doctor checks on this machine."""

import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB
from ctrlflow.ops.doctor.finding import Finding, refused
from ctrlflow.ops.nats_server import find_program

LITTLE_ROOM = 1024 * MIB
NO_ROOM = 64 * MIB


def data_folder(data: Path) -> Finding:
    nearest = _nearest(data)
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        message = f"{nearest} is not a folder that this user can write to."
        return Finding(
            "data", "problem", message, "data-unwritable", "Give --data another, or change its owner."
        )
    return Finding("data", "ok", f"{data} is writable." if nearest == data else f"{data} can be made.")


def disk(store_file: Path | None, data: Path, has_store: bool) -> Finding:
    """The disk of the store if that is a file, or else of the data folder."""
    place = _nearest(store_file or data)
    free = shutil.disk_usage(place).free
    message = f"{free // MIB:,} MiB is free at {place}."
    if has_store and not store_file:
        message += " The database server's disk cannot be seen from here."
    if free >= LITTLE_ROOM:
        return Finding("disk", "ok", message)
    remedy = "Make room: no run moves while the disk is full."
    return Finding("disk", "problem" if free < NO_ROOM else "warning", message, "disk-filling", remedy)


def nats_server() -> Finding:
    try:
        return Finding("nats", "ok", f"`ctrlflow serve` will use {find_program()}.")
    except CtrlflowError as error:
        return replace(refused("nats", error), status="warning")  # only `serve` needs it


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.exists(each))
