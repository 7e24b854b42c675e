"""XNL for EagerDataFlows. An input is written as `name="node/port"`."""

from tests.support.xnl import F, flow


def names(ports):
    return "[" + " ".join(f'"{port}"' for port in ports.split()) + "]"


def contract(name="t.Flow", takes="x", gives="y"):
    return f"<FlowContract #{name} {{ inputPorts = {names(takes)} outputPorts = {names(gives)} }}>"


def eager(*nodes, name="t.Flow", **ports):
    return flow("\n".join(nodes), root="EagerDataFlow", name=name, children=contract(name, **ports))


def node(tag, id, more="", after="", **inputs):
    written = " ".join(f"{name} = {_reference('port', port)}" for name, port in inputs.items())
    awaited = " ".join(_reference("node", each) for each in after.split())
    return f"<{tag} #{id} {{ inputs = {{ {written} }} waitFor = [{awaited}] {more} }}>"


def transform(id, outputs="y", src=F, **more):
    return node("TransformNode", id, f"outputs = {names(outputs)} src = {src}", **more)


def sink(id, src=F, **more):
    return node("SinkNode", id, f"src = {src}", **more)


def subflow(id, target, **more):
    return node("SubFlowNode", id, f'flow = "eager-data-flow://{target}"', **more)


def returning(**more):
    return node("ReturnNode", "out", **more)


def _reference(kind, target):
    return "‸" * target.startswith("‸") + f'"flow-{kind}://#{target.lstrip("‸")}"'


ENTRY = "<EntryNode #in>"
