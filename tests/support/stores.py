"""Real stores of both kinds for tests, and the rows to put in them."""

import asyncio
import atexit
import sqlite3
from contextlib import asynccontextmanager, closing
from functools import cache

import asyncpg
from anyio.from_thread import start_blocking_portal

from ctrlflow.ops.lab.postgres import PostgresServer
from ctrlflow.ops.settings import read_settings
from ctrlflow.ops.wiring import open_store
from ctrlflow.ports.store import ActorRow, DeadLetter, MessageRow

DATABASES = ["sqlite", "postgres"]
HOUR_MS = 3_600_000


@cache
def shared_postgres():
    """One server for all the tests of this process that do it no harm. It has an event loop of its own."""
    thread = start_blocking_portal()
    running = thread.__enter__().wrap_async_context_manager(PostgresServer())
    server = running.__enter__()
    atexit.register(thread.__exit__, None, None, None)
    atexit.register(running.__exit__, None, None, None)
    return server


async def empty_store(database, folder):
    """The URL of a store that does not exist yet. On PostgreSQL, it takes the place of the last one."""
    if database == "sqlite":
        return str(folder / "store.sqlite")
    await shared_postgres().query("DROP SCHEMA IF EXISTS ctrlflow CASCADE")
    return shared_postgres().url


@asynccontextmanager
async def opened(url):
    store = await open_store(read_settings({"store": url}))
    try:
        yield store
    finally:
        await store.close()


async def sql(url, statement):
    """Run a statement behind the store's back."""
    if not url.startswith("postgres"):
        with closing(sqlite3.connect(url, isolation_level=None, timeout=60)) as connection:
            return connection.execute(statement).fetchall()
    async with plain_connection(url) as connection:
        return [tuple(row) for row in await connection.fetch(statement)]


@asynccontextmanager
async def plain_connection(url):
    connection = await asyncpg.connect(url, server_settings={"search_path": "ctrlflow"})
    try:
        yield connection
    finally:
        await connection.close()


async def once(ask):
    """The first answer that is true."""
    async with asyncio.timeout(60):
        while not (answer := await ask()):
            await asyncio.sleep(0.01)
    return answer


async def join(store, id="w", partitions=(), role="worker", duration_ms=HOUR_MS):
    lease = await store.join(id, 7, "host", role, duration_ms)
    if partitions:
        await store.claim(lease, partitions)
    return lease


def actor(uid, **changed):
    row = ActorRow(uid, "run", f"id-{uid}", 0, "waiting", f"id-{uid}", None, None, "t.Flow", "r1", 5, None)
    return row._replace(**changed)


def message(id, body=None, **changed):
    return MessageRow(id, 0, "run", "to", "to", body or id.encode())._replace(**changed)


def letter(id, **changed):
    return DeadLetter(id, 5, "subject", b"body", "code", "reason")._replace(**changed)
