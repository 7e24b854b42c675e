"""`types`."""

from argparse import Namespace
from importlib.resources import files

from ctrlflow.ops.cli.command import FINE, command
from ctrlflow.ops.cli.output import Output


@command()
def types(given: Namespace, out: Output) -> int:
    declarations = (files("ctrlflow.ports.runners") / "deno" / "ctrlflow.d.ts").read_text("utf-8")
    out.answer({"types": declarations}, declarations.rstrip())
    return FINE
