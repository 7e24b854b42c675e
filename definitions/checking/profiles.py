"""The language's roots, and which of them this runtime runs."""

import re
from typing import NamedTuple

from ctrlflow.definitions.plan import Profile


class Root(NamedTuple):
    scheme: str | None = None  # how CallFlow names one
    durable: bool = True
    profile: Profile | None = None  # None if this runtime cannot run it


ROOTS = {
    "InstantCtrlFlow": Root("instant-ctrl-flow", False, "InstantCtrlFlow"),
    "WorkCtrlFlow": Root("work-ctrl-flow", True, "WorkCtrlFlow"),
    "BPCtrlFlow": Root("bp-ctrl-flow", True, "BPCtrlFlow"),
    "AICtrlWorkflow": Root("ai-ctrl-workflow", True, "AICtrlWorkflow"),
    "EagerDataFlow": Root("eager-data-flow", False, "EagerDataFlow"),
    **dict.fromkeys(
        (
            "AIDataWorkflow",
            "Automation",
            "Workflow",
            "Agent",
            "Project",
            "DomainPack",
            "ResourceType",
            "Resource",
        ),
        Root(),
    ),
}
BY_SCHEME = {root.scheme: tag for tag, root in ROOTS.items() if root.scheme}
RUNNABLE = "an InstantCtrlFlow, a WorkCtrlFlow, a BPCtrlFlow, an AICtrlWorkflow or an EagerDataFlow"


def is_fqn(name: str) -> bool:
    parts = name.split(".")
    return len(parts) > 1 and all(re.sub("(?<=.)[-\u200c\u200d]", "_", part).isidentifier() for part in parts)


def a(tag: str) -> str:
    """The tag with its article."""
    return f"an {tag}" if tag[:1] in "AEIO" else f"a {tag}"
