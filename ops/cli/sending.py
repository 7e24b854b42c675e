"""The commands that send a run a message."""

from argparse import Namespace
from collections.abc import Awaitable, Callable

from ctrlflow.ops.api.calls import Calls
from ctrlflow.ops.api.views import Run
from ctrlflow.ops.cli.command import FINE, Argument, WrongUsage, command
from ctrlflow.ops.cli.connection import connect_to_existing
from ctrlflow.ops.cli.options import INPUT, NEW_ID, RUN_ID, read_json, settings_of, text
from ctrlflow.ops.cli.output import Output
from ctrlflow.ops.cli.run import carry_on
from ctrlflow.ops.cli.run_text import show_run
from ctrlflow.ops.cli.shell import command_line


@command(
    Argument("flow", "a deployed flow's name", metavar="FQN", type=text),
    INPUT,
    NEW_ID,
    Argument("--scope", "a label, which the run's first event carries", metavar="S", type=text),
)
async def start(given: Namespace, out: Output) -> int:
    settings = settings_of(given)
    input = read_json("--input", given.input, settings.limits, default={})
    async with connect_to_existing(settings, out) as calls:
        run = await calls.start(given.flow, input, given.id, given.scope)
        if calls.is_hosting:
            await calls.rest()
            run = await calls.status(run.id)
            if not run.ended:
                out.progress(
                    f"No worker is up. This carries the run on: {command_line(given, 'result', run.id)}"
                )
        await show_run(run, calls, given, out)
    return FINE


@command(
    RUN_ID,
    Argument("kind", "the wait's signalKind", metavar="KIND", type=text),
    Argument("key", "the wait's signalKey", metavar="KEY", type=text),
    Argument("--payload", "the wait's output: JSON, @file or -", metavar="J"),
    Argument("--fault", "a fault to raise at the wait: JSON, @file or -", metavar="J"),
    Argument("--token", "the resumeToken of the only wait that may take it", metavar="T", type=text),
    Argument("--signal-id", "a run takes each id only once (default: a new one)", metavar="ID", type=text),
)
async def signal(given: Namespace, out: Output) -> int:
    if given.payload == given.fault == "-":
        raise WrongUsage("Only one of --payload and --fault can be read from stdin. Give the other as @file.")
    limits = settings_of(given).limits
    payload, fault = read_json("--payload", given.payload, limits), read_json("--fault", given.fault, limits)

    def send(calls: Calls) -> Awaitable[Run]:
        return calls.signal(given.id, given.kind, given.key, payload, fault, given.token, given.signal_id)

    return await send_and_carry_on(send, given.id, given, out)


@command(RUN_ID, Argument("--reason", "why, for the run's last event", metavar="TEXT", type=text))
async def cancel(given: Namespace, out: Output) -> int:
    return await send_and_carry_on(lambda calls: calls.cancel(given.id, given.reason), given.id, given, out)


async def send_and_carry_on(
    send: Callable[[Calls], Awaitable[Run]], id: str | None, given: Namespace, out: Output
) -> int:
    settings = settings_of(given)
    async with connect_to_existing(settings, out) as calls:
        seen = None if id is None or settings.nats else await calls.last_seq(id)
        run = await send(calls)
        if calls.is_hosting and run.flow:
            seen = await calls.last_seq(run.id) if seen is None else seen
            run = await carry_on(run, seen, calls, given, out)
        await show_run(run, calls, given, out)
    return FINE
