"""DBOS, called in its own process with no queue, which is its quickest way."""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from dbos import DBOS

from ctrlflow.ops.bench.flows import STEPS

# It hears of a signal soonest by polling often, which slows its steps. So it is measured both ways.
_POLLING = {"notification_listener_polling_interval_sec": 0.001}


@DBOS.step()
async def increment(number: int) -> int:
    return number + 1


@DBOS.workflow()
async def count_steps() -> int:
    count = 0
    while count < STEPS:
        count = await increment(count)
    return count


@DBOS.workflow()
async def await_signal() -> object:
    return await DBOS.recv_async("go", timeout_seconds=60)


class Dbos:
    async def chain(self) -> object:
        return await count_steps()

    async def park(self) -> Callable[[], Awaitable[object]]:
        handle = await DBOS.start_workflow_async(await_signal)

        async def wake() -> object:
            await DBOS.send_async(handle.workflow_id, 1, "go")
            return await handle.get_result()

        return wake


@asynccontextmanager
async def enter(folder: Path, variant: str) -> AsyncIterator[Dbos]:
    async with AsyncExitStack() as stack:
        if "postgres" in variant:
            from ctrlflow.ops.lab.postgres import PostgresServer

            url = await (await stack.enter_async_context(PostgresServer())).fresh_database()
        else:
            url = f"sqlite:///{folder / 'dbos.sqlite'}"
            with closing(sqlite3.connect(folder / "dbos.sqlite")) as database:
                database.execute("PRAGMA journal_mode = WAL")  # which the file remembers
        settings = {"name": "bench", "system_database_url": url, "log_level": "ERROR", "enable_otlp": False}
        DBOS(config=settings | (_POLLING if "polling" in variant else {}))
        DBOS.launch()
        stack.callback(DBOS.destroy)
        yield Dbos()
