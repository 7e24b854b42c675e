"""Dumps, restores and examines a PostgreSQL store, on a connection that does nothing else."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable
from typing import TypeVar

from ctrlflow.ports.stores import upkeep
from ctrlflow.ports.stores.deadline import deadline
from ctrlflow.ports.stores.postgres.queries import escaped, unescaped
from ctrlflow.ports.stores.postgres.session import Connection
from ctrlflow.ports.stores.upkeep import Hazard, Health, Page

T = TypeVar("T")

_PAGE_S = 300  # how long either end of a copy waits for the other
_UNHURRIED = f"SET LOCAL idle_in_transaction_session_timeout = '{_PAGE_S}s'"
# So that two cursors meet a table's rows in the same order.
_IN_PLACE = (
    "SET LOCAL enable_seqscan = on; SET LOCAL enable_indexscan = off; SET LOCAL synchronize_seqscans = off"
)
_WANTED_ON = {
    "fsync": ("not-durable", "a power cut can lose or corrupt what was committed"),
    "full_page_writes": (
        "torn-pages",
        "a power cut can corrupt it, unless the file system never tears a page",
    ),
    "autovacuum": ("no-vacuum", "its tables grow and slow down without end"),
}


async def counters(connection: Connection) -> dict[str, int]:
    last = (
        f"SELECT '{table}', CASE WHEN is_called THEN last_value ELSE 0 END FROM {table}_{column}_seq"
        for table, column in upkeep.NUMBERED.items()
    )
    return {row[0]: row[1] for row in await connection.fetch(" UNION ALL ".join(last))}


async def pages(connection: Connection) -> AsyncIterator[Page]:
    """Leaves its transaction open, for the connection's end to close."""
    await _soon(connection.transaction(isolation="repeatable_read", readonly=True).start())
    await _soon(connection.execute(f"{_UNHURRIED}; {_IN_PLACE}"))
    for table in upkeep.COPIED:
        select = await _soon(connection.prepare(f"SELECT * FROM {table}"))
        columns = select.get_attributes()
        size = "".join(f" + octet_length({each.name})" for each in columns if each.type.name == "bytea")
        # One cursor runs ahead to measure, so that the other never fetches more than a page.
        ahead = await _soon(connection.cursor(f"SELECT 0{size} FROM {table}"))
        rows = await _soon(select.cursor())
        while sizes := await _soon(ahead.fetch(upkeep.PAGE_ROWS)):
            for length in upkeep.page_lengths(row[0] for row in sizes):
                page = [unescaped(row) for row in await _soon(rows.fetch(length))]
                yield Page(table, tuple(each.name for each in columns), page)


async def restore(connection: Connection, pages: AsyncIterable[Page], place: str) -> None:
    """Unless it returns, its transaction is left for the connection's end to roll back."""
    tables = (*upkeep.LEFT_BEHIND, *upkeep.COPIED)
    await _soon(connection.execute(f"BEGIN; {_UNHURRIED}"))
    await _check_empty(connection, place)  # first without the lock, which would hold up a store in use
    await _soon(connection.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE"))
    await _check_empty(connection, place)
    await _soon(connection.execute("; ".join(f"DELETE FROM {table}" for table in tables)))
    async for page in pages:
        await _soon(_put(connection, page))
    await _soon(connection.execute(f"UPDATE leases SET epoch = NULL; ANALYZE {', '.join(tables)}; COMMIT"))


async def examine(connection: Connection) -> Health:
    hazards = []
    for name, (code, harm) in _WANTED_ON.items():
        if await connection.fetchval("SELECT current_setting($1)", name) != "on":
            message = f"The server has {name} off, so {harm}."
            hazards.append(Hazard(code, message, f"Set {name} = on in postgresql.conf."))
    major, minor = divmod(int(await connection.fetchval("SHOW server_version_num")), 10_000)
    return Health(
        f"PostgreSQL {major}.{minor}", await connection.fetchval("SELECT version FROM format"), hazards
    )


async def _check_empty(connection: Connection, place: str) -> None:
    for table in upkeep.CONTENT:
        if await _soon(connection.fetch(f"SELECT 1 FROM {table} LIMIT 1")):
            raise upkeep.not_empty(place, table)


async def _put(connection: Connection, page: Page) -> None:
    if page.table == upkeep.COUNTERS:
        own = await counters(connection)
        for table, last in page.rows:
            if last > own[table]:
                await connection.execute(f"SELECT setval('{table}_{upkeep.NUMBERED[table]}_seq', $1)", last)
    else:
        rows = [[escaped(value) if type(value) is str else value for value in row] for row in page.rows]
        await connection.copy_records_to_table(page.table, records=rows, columns=page.columns)


async def _soon(answer: Awaitable[T]) -> T:
    async with deadline(_PAGE_S):
        return await answer
