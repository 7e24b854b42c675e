"""The doctor's checks in their order. One that cannot be made is reported as unchecked, never left out."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack

from msgspec.structs import replace

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.doctor import broker_checks, machine_checks, outside_checks, store_checks, worker_checks
from ctrlflow.ops.doctor.finding import Finding, Findings, refused
from ctrlflow.ops.settings import Settings
from ctrlflow.ops.wiring import open_database, refuse_if_moved, sqlite_path
from ctrlflow.ports.stores.sql_store import SqlStore


async def examine(settings: Settings) -> AsyncGenerator[Finding, None]:
    file = sqlite_path(settings)
    yield machine_checks.data_folder(settings.data)
    async with AsyncExitStack() as stack:
        store = None
        try:
            database = await open_database(settings, create=False)
            stack.push_async_callback(database.close)
            await refuse_if_moved(database)
        except CtrlflowError as error:
            yield _no_store(settings, error)
        else:
            store = SqlStore(database)
            async for finding in _made("store", store_checks.database(database)):
                yield finding
        yield machine_checks.disk(file if store else None, settings.data, store is not None)

        answers = False
        if settings.nats is None:
            yield machine_checks.nats_server()
        else:
            async for finding in _made("nats", broker_checks.streams(settings)):
                answers |= finding.status == "ok"
                yield finding

        # Through NATS if that works, since it is how senders find the workers.
        reach = settings if answers else replace(settings, nats=None) if store else None
        checks = {
            "workers": reach and worker_checks.workers(reach, store, expected=settings.nats is not None),
            "dead-letters": store_checks.dead_letters(store)
            if store
            else reach and worker_checks.dead_letters(reach),
            "clock": store and store_checks.clock(store),
            "runs": store and store_checks.runs(store, settings.limits),
            "channels": outside_checks.channels(settings, store),
            "model": outside_checks.model(settings),
        }
        for check, findings in checks.items():
            if findings:
                async for finding in _made(check, findings):
                    yield finding
            else:
                yield Finding(check, "unchecked", "This needs the store.")


async def _made(check: str, findings: Findings) -> Findings:
    try:
        async for finding in findings:
            yield finding
    except CtrlflowError as error:
        yield refused(check, error)


def _no_store(settings: Settings, error: CtrlflowError) -> Finding:
    if error.code != "store-not-found" or settings.store is not None:
        return refused("store", error)
    remedy = "To examine a deployment's store, give its --data or --store."
    message = f"There is no store in {settings.data}."
    # With no NATS either, there is nothing to examine.
    return Finding("store", "unchecked" if settings.nats else "problem", message, error.code, remedy)
