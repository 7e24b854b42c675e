"""An EagerDataFlow as a diagram: an edge for each port that is read, and a dashed one for each waitFor."""

from ctrlflow.definitions.drawing.diagram import Diagram, Node
from ctrlflow.definitions.drawing.phrases import call, detail, text
from ctrlflow.definitions.plan import CallFlow, Graph, GraphNode, Plan


def draw_graph(flow: Plan, graph: Graph) -> Diagram:
    diagram = Diagram()
    entry = diagram.node("terminal", graph.id, f"EntryNode of {flow.flow}", id=graph.id)
    nodes = {graph.id: entry} | {each.statement.id: _node(diagram, each) for each in graph.nodes}
    nodes[graph.exit] = diagram.node("terminal", graph.exit, "ReturnNode", id=graph.exit)
    needs = [(each.statement.id, each.inputs, each.wait_for) for each in graph.nodes]
    for id, inputs, wait_for in (*needs, (graph.exit, graph.outputs, graph.exit_waits_for)):
        for name, port in inputs.items():
            label = text(name) if name == port.name else f"{text(port.name)} → {text(name)}"
            diagram.edge(nodes[port.node], nodes[id], label)
        for earlier in wait_for:
            diagram.edge(nodes[earlier], nodes[id], dashed=True)
    return diagram


def _node(diagram: Diagram, node: GraphNode) -> Node:
    work = node.statement
    if isinstance(work, CallFlow):
        return diagram.node("call", work.id, f"SubFlowNode {work.flow}", id=work.id)
    tag = "SinkNode" if node.outputs is None else "TransformNode"
    return diagram.node("step", work.id, f"{tag} {call(work.src)}", detail("limit", work.limit), id=work.id)
