"""A DomainPack as a diagram: its members, and which of them names which."""

from collections.abc import Iterator, Mapping, Sequence

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.drawing.diagram import Diagram, Node, Shape
from ctrlflow.definitions.drawing.phrases import text
from ctrlflow.definitions.fact_types import matches
from ctrlflow.definitions.plan import Body, CallFlow, Plan
from ctrlflow.definitions.workforce.definitions import Agent, Definition, ResourceType, Workflow

Member = Plan | Automation | Definition

_SHAPES: dict[type, Shape] = {Plan: "call", Automation: "wait", Agent: "person", ResourceType: "data"}


def draw_pack(name: str, version: str, includes: Sequence[str], known: Mapping[str, Member]) -> Diagram:
    """It holds what it includes, or else all that is known, and the flows that those name."""
    members = _members(includes or list(known), known)
    diagram = Diagram("right")
    nodes: dict[str, Node] = {}
    with diagram.box():
        diagram.node("terminal", name, f"DomainPack {text(version)}")
        for id, member in members.items():
            tag = member.profile if isinstance(member, Plan) else type(member).__name__
            nodes[id] = diagram.node(_SHAPES.get(type(member), "step"), id, tag, id=id)
    for id in includes:
        if id not in nodes:
            nodes[id] = diagram.node("step", text(id), "not found")
    for id, member in members.items():
        for other, label, dashed in dict.fromkeys(_links(member, members)):
            if other not in nodes:
                nodes[other] = diagram.node("step", text(other), "outside the pack")
            diagram.edge(nodes[id], nodes[other], label, dashed=dashed)
    return diagram


def _members(includes: Sequence[str], known: Mapping[str, Member]) -> dict[str, Member]:
    members: dict[str, Member] = {}
    wanted = list(includes)
    for name in wanted:  # which grows
        if name in known and name not in members:
            members[name] = known[name]
            wanted += (flow for flow, _ in _flows(known[name]))
    return members


def _links(member: Member, members: Mapping[str, Member]) -> Iterator[tuple[str, str, bool]]:
    """To whom, in what words, and whether dashed."""
    for flow, label in _flows(member):
        yield flow, label, False
    if isinstance(member, Automation) and member.then == "CreateIssue":
        yield member.effect["workflow"], "creates an Issue", False
    if isinstance(member, Workflow | ResourceType):
        for id, requirement in member.requires.items():
            yield requirement.type, f"requires {id}", True
        for name, other in members.items():
            if isinstance(member, Workflow) and isinstance(other, Agent):
                yield from ((name, slot, False) for slot in member.slots if other.can_fill(member.name, slot))
            elif isinstance(member, ResourceType) and isinstance(other, Automation) and other.fact:
                yield from ((name, event, True) for event in member.events if matches(other.fact, event))


def _flows(member: Member) -> list[tuple[str, str]]:
    match member:
        case Plan():
            return [
                (flow, "calls") for body in (member.body, *member.blocks.values()) for flow in _calls(body)
            ]
        case Automation(then="StartFlow"):
            return [(member.effect["flow"], "starts")]
        case Agent():
            return [(member.flow, "runs")]
        case ResourceType():
            return [(action.flow, id) for id, action in member.actions.items()]
    return []


def _calls(body: Body) -> Iterator[str]:
    for statement in body:
        if isinstance(statement, CallFlow):
            yield statement.flow
        for inner in statement.bodies():
            yield from _calls(inner)
