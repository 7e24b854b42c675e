"""Dumps, restores and examines a SQLite store. All of this blocks."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctrlflow.ports.stores import upkeep
from ctrlflow.ports.stores.database import Rows
from ctrlflow.ports.stores.upkeep import Hazard, Health, Page

_MOUNTS = Path("/proc/self/mounts")
_REMOTE = ("nfs", "nfs4", "cifs", "smb3", "9p", "fuse.sshfs", "ceph", "fuse.glusterfs")
_IN_MEMORY = ("tmpfs", "ramfs")


def counters(connection: sqlite3.Connection) -> dict[str, int]:
    return dict.fromkeys(upkeep.NUMBERED, 0) | dict(
        connection.execute("SELECT name, seq FROM sqlite_sequence")
    )


def pages(connection: sqlite3.Connection) -> Iterator[Page]:
    """Leaves its transaction open, for the connection's end to close."""
    connection.execute("BEGIN")
    rows: Rows = []

    def sizes(cursor: sqlite3.Cursor) -> Iterator[int]:
        for row in cursor:
            rows.append(row)
            yield sum([len(value) for value in row if isinstance(value, bytes)])

    for table in upkeep.COPIED:
        cursor = connection.execute(f"SELECT * FROM {table}")
        columns = tuple(column[0] for column in cursor.description)
        for _ in upkeep.page_lengths(sizes(cursor)):
            yield Page(table, columns, rows.copy())
            rows.clear()


def begin_restoring(connection: sqlite3.Connection, place: str) -> None:
    connection.execute("BEGIN IMMEDIATE")
    for table in upkeep.CONTENT:
        if connection.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall():
            raise upkeep.not_empty(place, table)
    for table in (*upkeep.COPIED, *upkeep.LEFT_BEHIND):
        connection.execute(f"DELETE FROM {table}")


def put(connection: sqlite3.Connection, page: Page) -> None:
    if page.table == upkeep.COUNTERS:
        own = counters(connection)
        highest = [(table, max(last, own[table])) for table, last in page.rows]
        connection.execute("DELETE FROM sqlite_sequence")
        connection.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", highest)
    else:
        columns, blanks = ", ".join(page.columns), ", ".join("?" * len(page.columns))
        connection.executemany(f"INSERT INTO {page.table} ({columns}) VALUES ({blanks})", page.rows)


def end_restoring(connection: sqlite3.Connection) -> None:
    connection.execute("UPDATE leases SET epoch = NULL")
    connection.execute("COMMIT")


def examine(connection: sqlite3.Connection, path: Path) -> Health:
    hazards = []
    [(verdict,)] = connection.execute("PRAGMA quick_check(1)").fetchall()
    if verdict != "ok":
        message = f"{path} is damaged: {verdict.splitlines()[-1]}."
        hazards.append(Hazard("store-damaged", message, "Stop the workers, and restore a backup."))
    if (kind := _file_system(path)) in _REMOTE:
        message = f"{path} is on {kind}, where SQLite's locks and shared memory cannot be trusted."
        hazards.append(Hazard("not-durable", message, "Move it to a local disk, or use PostgreSQL."))
    elif kind in _IN_MEMORY:
        message = f"{path} is on {kind}, and will be gone when this machine restarts."
        hazards.append(
            Hazard("in-memory", message, "Move it to a disk, unless its runs are only for trying.")
        )
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    return Health(f"SQLite {sqlite3.sqlite_version}", version, hazards)


def _file_system(path: Path) -> str | None:
    with suppress(OSError):  # only Linux tells
        mounts = [line.split() for line in _MOUNTS.read_text(errors="surrogateescape").splitlines()]
        kinds = {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in mounts}
        return next((kinds[folder] for folder in path.parents if folder in kinds), None)
    return None
