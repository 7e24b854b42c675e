"""`deploy`, and the first half of `run` and `serve`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ctrlflow.definitions.loading import Loaded
from ctrlflow.definitions.projects import DEFAULT
from ctrlflow.ops.api.calls import Calls, Json, connect
from ctrlflow.ops.cli.command import FINE, command
from ctrlflow.ops.cli.connection import follow_the_moved
from ctrlflow.ops.cli.options import PATHS, PROJECT, WORKSPACE, project_of, settings_of
from ctrlflow.ops.cli.output import Output, one_line


@command(PATHS, WORKSPACE, PROJECT)
async def deploy(given: Namespace, out: Output) -> int:
    async with connect(settings_of(given)) as calls:
        loaded = await load_with_warnings(
            calls, given.paths, given.workspace, out, project := project_of(given)
        )
        reply = await calls.deploy(loaded, project)
        await follow_the_moved(calls)
    out.answer(reply, "\n".join(deployed_lines(reply)))
    return FINE


async def load_with_warnings(
    calls: Calls, paths: Sequence[Path], workspace: Path | None, out: Output, project: str = DEFAULT
) -> Loaded:
    loaded = await calls.load(paths, workspace, project=project)
    for warning in loaded.diagnostics:
        out.note(warning.render())
    return loaded


def deployed_lines(reply: Json) -> list[str]:
    flows = [(each["flow"], each["revision"]) for each in reply["deployed"]]
    automations = [(f"the Automation {each['name']}", each["revision"]) for each in reply["automations"]]
    others = [(f"the {each['kind']} {each['name']}", each["revision"]) for each in reply["definitions"]]
    return [
        f"Deployed {one_line(name)}, revision {revision[:12]}"
        for name, revision in flows + automations + others
    ]
