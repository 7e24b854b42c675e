"""Copies a store, to another database or to a backup file: whole or not at all, and a page at a time."""

import os
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.settings import Settings
from ctrlflow.ops.wiring import MOVED_TO, open_database
from ctrlflow.ports.stores.sql_store import SqlStore
from ctrlflow.ports.stores.upkeep import COUNTERS, KeptDatabase, Page


class Copied(NamedTuple):
    source: str
    target: str
    rows: Counter[str]  # by table, and of the actors also the `runs`


async def copy_store(settings: Settings, to: str) -> Copied:
    """Copy a store that no worker is using into an empty one, which takes its place."""
    async with _opened(settings, create=False) as source:
        counters = await source.counters()
        await _refuse_workers(source)
        async with _opened(replace(settings, store=to)) as target:
            if target.place == source.place:
                raise CtrlflowError("store-not-empty", f"{source.place} is the store itself. Name another.")
            await _refuse_workers(target)
            copied = await _copy(source, target, still_at=counters)
        await SqlStore(source).set_setting(MOVED_TO, copied.target.encode(errors="replace").decode())
        return copied


async def back_up(settings: Settings, file: Path) -> Copied:
    """Write the store as it is at one moment to a new SQLite file. Workers may be running."""
    file = file.absolute()
    async with _opened(settings, create=False) as source:
        with _new_file(file) as draft:
            async with _opened(replace(settings, store=str(draft))) as target:
                copied = await _copy(source, target)
    return copied._replace(target=str(file))


async def _copy(source: KeptDatabase, target: KeptDatabase, still_at: dict[str, int] | None = None) -> Copied:
    copied = Copied(source.place, target.place, Counter())

    async def pages() -> AsyncGenerator[Page, None]:
        async with aclosing(source.dump()) as dump:
            async for page in dump:
                if page.table == "settings":
                    page.rows[:] = [row for row in page.rows if row[0] != MOVED_TO]
                copied.rows[page.table] += len(page.rows)
                if page.table == "actors":
                    kind = page.columns.index("kind")
                    copied.rows["runs"] += sum(row[kind] == "run" for row in page.rows)
                yield page
        counters = await source.counters()  # afterwards, so that they pass every number in the dump
        if still_at not in (None, counters):
            message = f"The store {source.place} was used during the copy, so nothing was copied."
            raise CtrlflowError("store-in-use", f"{message} Stop all that uses it, and try again.")
        yield Page(COUNTERS, (), list(counters.items()))

    async with aclosing(pages()) as stream:
        await target.restore(stream)
    return copied


async def _refuse_workers(database: KeptDatabase) -> None:
    for member in await SqlStore(database).members():
        if not member.dead:
            raise CtrlflowError(
                "store-in-use",
                f"Process {member.pid} on {member.host} is working on {database.place}. Stop it first. "
                "`ctrlflow store backup` copies a store that is in use.",
            )


@asynccontextmanager
async def _opened(settings: Settings, create: bool = True) -> AsyncIterator[KeptDatabase]:
    database = await open_database(settings, create)
    try:
        yield database
    finally:
        await database.close()


@contextmanager
def _new_file(file: Path) -> Iterator[Path]:
    """A draft, which gets the name only once it is whole."""
    try:
        # SQLite would take a stray log of that name for the backup's own.
        for taken in (file, Path(f"{file}-wal")):
            if os.path.lexists(taken):
                raise FileExistsError(0, "", str(taken))
        with tempfile.TemporaryDirectory(prefix=".ctrlflow-backup-", dir=file.parent) as folder:
            draft = Path(folder) / "store.sqlite"
            draft.touch(0o600)
            yield draft
            if Path(f"{draft}-wal").exists():  # SQLite says nothing if its last checkpoint fails
                raise OSError(0, "it could not be written whole")
            _sync(draft)
            file.touch(0o600, exist_ok=False)
            draft.replace(file)
        _sync(file.parent)
    except FileExistsError as error:
        message = f"{error.filename} exists, and a backup overwrites nothing. Name a new file."
        raise CtrlflowError("file-exists", message) from None
    except OSError as error:
        message = f"Cannot write {file}: {error.strerror}. Name a file in a writable folder that has room."
        raise CtrlflowError("cannot-write", message) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
