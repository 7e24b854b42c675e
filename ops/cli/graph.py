"""`graph`."""

import os
from argparse import Namespace
from collections.abc import Sequence

from ctrlflow.definitions.diagnostics import Diagnostic
from ctrlflow.definitions.drawing.choosing import draw_path
from ctrlflow.definitions.drawing.mermaid import MOST_CHARACTERS, MOST_EDGES, as_mermaid
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import read_limits
from ctrlflow.ops.cli.command import FINE, Argument, WrongUsage, command
from ctrlflow.ops.cli.options import WORKSPACE, path, text
from ctrlflow.ops.cli.output import Output


class _NotDrawable(CtrlflowError):
    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        errors = [diagnostic.render() for diagnostic in diagnostics if diagnostic.severity == "error"]
        super().__init__("invalid-definition", "\n".join(["Nothing was drawn.", *errors]))
        self.details = {"diagnostics": [diagnostic.as_json() for diagnostic in diagnostics]}


@command(
    Argument("path", "a bundle, an .xnl file or a folder of them", metavar="PATH", type=path),
    Argument("--flow", "the flow or other definition, if PATH holds several", metavar="FQN", type=text),
    WORKSPACE,
)
def graph(given: Namespace, out: Output) -> int:
    if given.workspace and not os.path.isdir(given.workspace):
        message = f"The workspace {given.workspace} is not a folder. Give --workspace a folder that exists."
        raise CtrlflowError("path-not-found", message)
    try:
        diagnostics, diagram, name, kind = draw_path(given.path, given.flow, given.workspace, read_limits())
        if diagram is None:
            raise _NotDrawable(diagnostics)
        mermaid = as_mermaid(diagram)
    except RecursionError:
        message = f"{given.path} is nested too deep to be drawn. Move a part into a flow of its own."
        raise CtrlflowError("nesting-too-deep", message) from None
    except CtrlflowError as error:
        raise WrongUsage(error.message) if error.code == "usage" else error from None
    for diagnostic in diagnostics:
        out.progress(diagnostic.render())
    if len(diagram.edges) > MOST_EDGES or len(mermaid) > MOST_CHARACTERS:
        out.progress(
            f"The diagram has {len(diagram.edges):,} edges and {len(mermaid):,} characters. "
            f"For more than {MOST_EDGES:,} or {MOST_CHARACTERS:,}, raise Mermaid's maxEdges or maxTextSize."
        )
    document = {
        "name": name,
        "kind": kind,
        "mermaid": mermaid,
        "nodes": {node.key: node.id for node in diagram.nodes if node.id},
        "diagnostics": [diagnostic.as_json() for diagnostic in diagnostics],
    }
    out.answer(document, mermaid.rstrip("\n"))
    return FINE
