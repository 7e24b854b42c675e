"""The commands on the store itself."""

from argparse import Namespace

from ctrlflow.ops import projections
from ctrlflow.ops.cli.command import FINE, Argument, command
from ctrlflow.ops.cli.options import filled, path, settings_of
from ctrlflow.ops.cli.output import Output, counted, one_line
from ctrlflow.ops.store_copy import Copied, back_up, copy_store
from ctrlflow.ops.wiring import open_database, refuse_if_moved
from ctrlflow.ports.stores.sql_store import SqlStore


@command(Argument("to", "the empty store to fill: a URL or a file", metavar="TARGET", type=filled))
async def copy(given: Namespace, out: Output) -> int:
    return _tell(await copy_store(settings_of(given), given.to), out)


@command(Argument("file", "the SQLite file to write, which must not exist", metavar="FILE", type=path))
async def backup(given: Namespace, out: Output) -> int:
    return _tell(await back_up(settings_of(given), given.file), out)


@command()
async def rebuild(given: Namespace, out: Output) -> int:
    settings = settings_of(given)
    database = await open_database(settings, create=False)
    try:
        await refuse_if_moved(database)
        rebuilt = await projections.rebuild(SqlStore(database), settings.limits)
    finally:
        await database.close()
    out.answer(
        rebuilt._asdict(),
        f"Rebuilt the projections from {counted(rebuilt.facts, 'Fact')}, and dropped "
        f"{counted(rebuilt.dropped, 'row')} that those did not bear out.",
    )
    return FINE


def _tell(copied: Copied, out: Output) -> int:
    runs, events, messages, letters = (copied.rows[t] for t in ("runs", "facts", "messages", "dead_letters"))
    places = {"from": copied.source, "to": copied.target}
    out.answer(
        places | {"runs": runs, "events": events, "messages": messages, "deadLetters": letters},
        f"Copied {counted(runs, 'run')}, {counted(events, 'event')}, {counted(messages, 'waiting message')} "
        f"and {counted(letters, 'dead letter')} to {one_line(copied.target)}",
    )
    return FINE
