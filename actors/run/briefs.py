"""What a run knows of the Issue that it works for."""

import msgspec

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import Value
from ctrlflow.definitions.workforce.resources import Bound, Brief

_decode = msgspec.json.Decoder(Brief).decode


def read_brief(brief: Value | None) -> Brief:
    if brief is None:
        message = (
            "Only a run that works for an Issue has Resources. Name the flow in an Agent, and create an "
            "Issue."
        )
        raise CtrlflowError("issue-required", message)
    return _decode(brief.json)


def resource_in(brief: Value | None, requirement: object) -> Bound:
    resources = read_brief(brief).resources
    if isinstance(requirement, str) and requirement in resources:
        return resources[requirement]
    remedy = f"Use {', '.join(resources)}." if resources else "Add it to the Workflow's Requires."
    raise CtrlflowError(
        "requirement-not-found", f"This run has no requirement {requirement!r:.100}. {remedy}"
    )
