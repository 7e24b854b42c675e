"""The flows and Automations that the benchmark runs."""

import shutil
from pathlib import Path

from ctrlflow.ops.bench import steps

STEPS = 10
_VERSIONS = 'apiVersion="depa.flows/v1" version="1.0.0"'
_WHEN_THEN = """
<When [ <Check { value = "fact://data/total" atLeast = 100 }> ]>
<Then [
  <StartFlow {
    flow = "work-ctrl-flow://bench.OneStep" id = "fact://data/orderId" input = "fact://data/total"
  }>
]>
"""


def runs_of(function: str, count: int) -> str:
    return "\n".join(f'<Run #{function}-{n} {{ src = "vfs://./steps.py#{function}" }}>' for n in range(count))


def _until_zero(*functions: str) -> str:
    body = "\n".join(f'<Run #{name} {{ src = "vfs://./steps.py#{name}" }}>' for name in functions)
    return f'<Until #loop {{ when = "vfs://./steps.py#is_zero" maxIterations = 1000000 }} [ {body} ]>'


_DURABLE = {
    "Chain": runs_of("add_one", STEPS),
    "PlainChain": runs_of("add_one_plainly", STEPS),
    "OneStep": runs_of("add_one", 1),
    "Waiter": '<ExternalJob #wait { signalKind = "bench" signalKey = "go" }>',
    "Claimer": '<ExternalJob #wait { signalKind = "bench" signalKey = "input://" correlate = true }>',
    "Loop": _until_zero("count_down"),
    "SlowLoop": _until_zero("pause", "count_down"),
    "Items": (
        '<ForEach #each { when = "vfs://./steps.py#count_up_to" concurrency = 100 }'
        f"[ {runs_of('keep', 1)} ]>"
    ),
    "Callbacks": (
        '<ForEach #each { when = "vfs://./steps.py#count_up_to" concurrency = 1000000 }'
        '[ <ExternalJob #wait { signalKind = "bench" signalKey = "go" }> ]>'
    ),
    "Relay": runs_of("fill", 1) + runs_of("keep", 100),
    "Compute": runs_of("compute", STEPS),
}


def write_flow(folder: Path, name: str, body: str, profile: str = "WorkCtrlFlow", domains: str = "") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(steps.__file__, folder / "steps.py")
    path = folder / f"{name}.xnl"
    path.write_text(f"<{profile} #bench.{name} {_VERSIONS} {domains and f'( {domains} ) '}[\n{body}\n]>\n")
    return path


def write_script_chain(folder: Path) -> Path:
    path = write_flow(folder, "ScriptChain", runs_of("add_one", STEPS).replace("steps.py", "steps.ts"))
    (folder / "steps.ts").write_text(
        "export const add_one = async (_: unknown, input: number) => input + 1;\n"
    )
    return path


def write_definition(folder: Path, root: str, name: str, rest: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.xnl").write_text(f"<{root} #bench.{name} {_VERSIONS} {rest}>\n")


def write_automation(folder: Path, name: str, fact: str) -> None:
    on = f'<On {{ fact = "{fact}" dedupeKey = "fact://data/orderId" }}>'
    write_definition(folder, "Automation", name, f"(\n{on}{_WHEN_THEN})")


def write_flows(folder: Path) -> Path:
    for name, body in _DURABLE.items():
        write_flow(folder, name, body)
    return folder
