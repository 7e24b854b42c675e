"""What the doctor checks in the store."""

import time

from ctrlflow.definitions.limits import Limits
from ctrlflow.ops.doctor.finding import Finding, Findings
from ctrlflow.ops.doctor.stuck_runs import find_stuck
from ctrlflow.ports.store import NO_RUNNER
from ctrlflow.ports.stores.sql_store import SqlStore
from ctrlflow.ports.stores.upkeep import KeptDatabase

_MOST_SKEW_MS = 1000
_CERTAIN_HARM = ("store-damaged", "not-durable")


async def database(database: KeptDatabase) -> Findings:
    health = await database.examine()
    for code, message, remedy in health.hazards:
        yield Finding("store", "problem" if code in _CERTAIN_HARM else "warning", message, code, remedy)
    await SqlStore(database).end_epoch(NO_RUNNER)  # no worker has it, so this is a write that changes nothing
    yield Finding("store", "ok", f"{database.place} takes writes. {health.software}, format {health.format}.")


async def clock(store: SqlStore) -> Findings:
    before = time.time_ns() // 1_000_000
    theirs = await store.clock()
    after = time.time_ns() // 1_000_000
    skew = max(before - theirs, theirs - after, 0)
    if skew <= _MOST_SKEW_MS:
        yield Finding("clock", "ok", "This machine's agrees with the database's.")
    else:
        how = f"{skew / 1000:,.1f} s {'ahead of' if before > theirs else 'behind'}"
        message = f"This machine's is {how} the database's. Timers go by the workers' clocks."
        yield Finding("clock", "problem", message, "clock-skew", "Run NTP on both.")


async def dead_letters(store: SqlStore) -> Findings:
    yield dead_letters_finding(await store.count_dead_letters())


def dead_letters_finding(count: int, or_more: bool = False) -> Finding:
    if not count:
        return Finding("dead-letters", "ok", "There are none.")
    message = f"Messages that could not be used: {count:,}{' or more' * or_more}."
    return Finding("dead-letters", "warning", message, "dead-letters", "See `ctrlflow dead-letter list`.")


async def runs(store: SqlStore, limits: Limits) -> Findings:
    found = False
    async for stuck in find_stuck(store, limits):
        found = True
        yield Finding("runs", "problem", stuck.message, stuck.code, stuck.remedy, stuck.run)
    if not found:
        yield Finding("runs", "ok", "Every unfinished run has something that will wake it.")
