"""A Workflow, an Agent or a ResourceType as a diagram."""

from collections.abc import Mapping

from ctrlflow.definitions.drawing.diagram import Diagram, Node
from ctrlflow.definitions.drawing.phrases import condition_lines, detail, fields, text
from ctrlflow.definitions.workforce.definitions import Agent, Requirement, ResourceType, State, Workflow


def draw_workflow(workflow: Workflow) -> Diagram:
    diagram = Diagram()
    start = diagram.node("terminal", workflow.name, "Workflow", fields("input", workflow.input))
    nodes = {id: _state(diagram, id, state, workflow) for id, state in workflow.states.items()}
    diagram.edge(start, nodes[workflow.first])
    for id, state in workflow.states.items():
        for transition in state.transitions:
            diagram.edge(nodes[id], nodes[transition.to], transition.id, *condition_lines(transition.when))
    _requirements(diagram, start, workflow.requires)
    return diagram


def draw_agent(agent: Agent) -> Diagram:
    diagram = Diagram("right")
    node = diagram.node("terminal", agent.name, "Agent", detail("capacity", agent.capacity))
    for slot in agent.fills:
        diagram.edge(diagram.node("person", text(slot), "Slot"), node, "is filled by")
    diagram.edge(node, diagram.node("call", agent.flow, agent.profile), "runs")
    return diagram


def draw_resource_type(type: ResourceType) -> Diagram:
    diagram = Diagram("right")
    others = ", ".join(each for each in type.capabilities if each not in type.actions)
    node = diagram.node(
        "terminal",
        type.name,
        "ResourceType",
        fields("properties", type.properties),
        detail("capabilities", others or None),
        "has a credential" if type.credential else None,
    )
    flows: dict[str, Node] = {}
    for id, action in type.actions.items():
        approval = "needs approval" if action.approval else None
        step = diagram.node("step", id, "Action", fields("input", action.input), approval, id=id)
        if action.flow not in flows:
            flows[action.flow] = diagram.node("call", action.flow, action.profile)
        diagram.edge(node, step)
        diagram.edge(step, flows[action.flow], "runs")
    for id, data in type.events.items():
        diagram.edge(node, diagram.node("wait", id, "Event", fields("data", data), id=id))
    _requirements(diagram, node, type.requires)
    return diagram


def _state(diagram: Diagram, id: str, state: State, workflow: Workflow) -> Node:
    if state.end:
        return diagram.node("terminal", id, f"ends as {state.end}", id=id)
    slot = workflow.slots[state.slot]
    return diagram.node(
        "person" if slot.accepts == ("user",) else "step",
        id,
        f"{state.slot}: {text(slot.assignee or ' or '.join(slot.accepts))}",
        fields("gives", state.output),
        f"{state.max_attempts} attempts" if state.max_attempts > 1 else None,
        id=id,
    )


def _requirements(diagram: Diagram, owner: Node, requires: Mapping[str, Requirement]) -> None:
    for id, requirement in requires.items():
        node = diagram.node("data", id, requirement.type, detail("that can", requirement.capability))
        diagram.edge(owner, node, "requires", dashed=True)
