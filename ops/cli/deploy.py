"""`deploy`, and the first half of `run` and `serve`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from ctrlflow.definitions.loading import Loaded
from ctrlflow.ops.api.calls import Calls, connect
from ctrlflow.ops.cli.command import FINE, command
from ctrlflow.ops.cli.options import PATHS, WORKSPACE, settings_of
from ctrlflow.ops.cli.output import Output, one_line


@command(PATHS, WORKSPACE)
async def deploy(given: Namespace, out: Output) -> int:
    async with connect(settings_of(given)) as calls:
        loaded = await load_with_warnings(calls, given.paths, given.workspace, out)
        revisions = await calls.deploy(loaded.revisions)
    out.answer({"deployed": deployed_as_json(revisions)}, "\n".join(deployed_lines(revisions)))
    return FINE


async def load_with_warnings(
    calls: Calls, paths: Sequence[Path], workspace: Path | None, out: Output
) -> Loaded:
    loaded = await calls.load(paths, workspace)
    for warning in loaded.diagnostics:
        out.note(warning.render())
    return loaded


def deployed_as_json(revisions: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"flow": flow, "revision": revision} for flow, revision in revisions.items()]


def deployed_lines(revisions: Mapping[str, str]) -> list[str]:
    return [f"Deployed {one_line(flow)}, revision {revision[:12]}" for flow, revision in revisions.items()]
