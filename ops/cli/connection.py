"""How the commands that expect a deployment to exist reach it."""

from contextlib import AbstractAsyncContextManager

from ctrlflow.ops.api.calls import Calls, connect
from ctrlflow.ops.cli.output import Output, one_line
from ctrlflow.ops.settings import Settings
from ctrlflow.ops.wiring import sqlite_path


def connect_to_existing(settings: Settings, out: Output) -> AbstractAsyncContextManager[Calls]:
    """A mistyped --data, or the wrong folder, would otherwise look like a deployment with no runs."""
    if not settings.nats and (file := sqlite_path(settings)) and not file.exists():
        out.note(
            f"There was no store at {one_line(str(file))}, so this is a new, empty one. "
            "Name another with --data, --store or --nats."
        )
    return connect(settings)
