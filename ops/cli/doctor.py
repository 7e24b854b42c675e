"""`doctor`."""

from argparse import Namespace

from ctrlflow.ops.cli.command import FINE, REFUSED, command
from ctrlflow.ops.cli.options import settings_of
from ctrlflow.ops.cli.output import Output, counted, one_line
from ctrlflow.ops.doctor import examine


@command()
async def doctor(given: Namespace, out: Output) -> int:
    problems = 0
    async for finding in examine(settings_of(given)):
        problems += finding.status == "problem"
        text = f"{finding.status:9}  {finding.check:12}  {one_line(finding.message)}"
        out.item(
            "findings", finding, f"{text}\n{'':25}{one_line(finding.remedy)}" if finding.remedy else text
        )
    out.end(problems=problems)
    out.progress(f"Found {counted(problems, 'problem')}." if problems else "Found no problems.")
    return REFUSED if problems else FINE
