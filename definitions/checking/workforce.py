"""Checks the roots of accountable work: a Workflow, an Agent, a ResourceType or a DomainPack."""

from typing import NamedTuple, cast

from ctrlflow.definitions.checking.calls import read_started_flow
from ctrlflow.definitions.checking.config import Resolver
from ctrlflow.definitions.checking.documents import Documents
from ctrlflow.definitions.checking.domains import DataChecker
from ctrlflow.definitions.checking.header import METADATA, check_header, use_only_config
from ctrlflow.definitions.checking.members import StrictReader, contract, requirements, section
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Call
from ctrlflow.definitions.checking.workflow import check_workflow
from ctrlflow.definitions.contracts import Contract
from ctrlflow.definitions.diagnostics import Report
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.fact_types import check_type
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.plan import Profile
from ctrlflow.definitions.workforce.definitions import Action, Agent, Definition, ResourceType
from ctrlflow.definitions.xnl.tree import Element, Scalar


class DomainPack(NamedTuple):
    name: str
    version: str
    includes: list[Scalar]  # FQNs. With none, all that was given with it


def check_definition(
    root: Element, documents: Documents, calls: list[Call], limits: Limits, report: Report
) -> Definition | DomainPack:
    """Adds the flows that it names to `calls`."""
    resolver = Resolver(limits, report)
    reader, data = StrictReader(root, resolver, report), DataChecker(resolver, report)
    use_only_config(reader, documents, resolver)
    name, version = root.id or "", check_header(root, limits, report)
    checked: Definition | DomainPack
    if root.tag == "Workflow":
        checked = check_workflow(reader, version, data)
    elif root.tag == "Agent":
        reader.value("fills", '["reviewer"]')
        fills = reader.strings("fills", '["reviewer"]')
        checked = Agent(name, version, *_flow(reader, calls), fills, reader.count("capacity"))
    elif root.tag == "ResourceType":
        checked = _resource_type(reader, version, calls, data)
    else:
        checked = DomainPack(
            name, version, reader.texts("includes", '["acme.ReleaseReview" "acme.Reviewer"]')
        )
    reader.finish(metadata=METADATA)
    return checked


def _resource_type(root: Reader, version: str, calls: list[Call], data: DataChecker) -> ResourceType:
    actions = {
        id: Action(*_flow(each, calls), contract(each, "input", data), each.flag("approval"))
        for id, each in section(root, "Actions", "Action")
    }
    return ResourceType(
        root.element.id or "",
        version,
        contract(root, "properties", data) or {},
        actions,
        dict(_event(id, each, data) for id, each in section(root, "Events", "Event")),
        requirements(root),
        tuple(dict.fromkeys((*actions, *root.strings("capabilities", '["read" "tag"]')))),
        root.flag("credential"),
    )


def _event(id: str, reader: Reader, data: DataChecker) -> tuple[str, Contract]:
    """Its id is its Facts' type."""
    try:
        check_type(id or "a")
    except CtrlflowError as error:
        reader.report.refusal(reader.element, "invalid-fact-type", error)
    return id, contract(reader, "data", data) or {}


def _flow(reader: Reader, calls: list[Call]) -> tuple[str, Profile]:
    call = read_started_flow(reader, calls)
    return (call.flow, cast(Profile, call.profile)) if call else ("", "WorkCtrlFlow")
