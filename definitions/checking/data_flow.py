"""An EagerDataFlow: its ports and nodes, and whether they make a graph that can run."""

import re
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking.calls import read_flow_ref
from ctrlflow.definitions.checking.profiles import a
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Scope
from ctrlflow.definitions.checking.subflows import Ports, SubFlow, report_ports, report_unknown_port
from ctrlflow.definitions.diagnostics import Place, shorten, suggest
from ctrlflow.definitions.xnl.tree import Element, List, Map, Scalar, Value, describe

NODES = ("EntryNode", "TransformNode", "SinkNode", "SubFlowNode", "ReturnNode")

_PORT = re.compile(r"flow-port://#([^/]+)/(.+)", re.DOTALL)
_NODE = re.compile(r"flow-node://#(.+)", re.DOTALL)
_A_PORT = '"flow-port://#node/port"'
_A_NODE = '"flow-node://#node"'


def read_ports(contract: Reader | None, root: Reader) -> Ports | None:
    if contract is None:
        id = shorten(root.element.id or "id")
        remedy = f'Add <FlowContract #{id} {{ inputPorts = ["a"] outputPorts = ["b"] }}>'
        message = "An EagerDataFlow has no FlowContract to declare its ports"
        root.report.error(root.element, "flow-contract-missing", message, f"{remedy} to the root's ().")
        return None
    return Ports(_port_names(contract, "inputPorts"), _port_names(contract, "outputPorts"))


def _port_names(reader: Reader, name: str) -> tuple[str, ...]:
    names: dict[str, None] = {}
    reader.value(name, '["a" "b"]')
    for text in _texts_if_any(reader, name, '["a" "b"]'):
        if text.value in names:
            message = f"{name} has {shorten(str(text.value))} twice"
            reader.report.error(text, "duplicate-port", message, "Keep one of the two.")
        names[str(text.value)] = None
    return tuple(names)


class GraphChecker:
    def __init__(self, root: Reader, ports: Ports | None, scope: Scope) -> None:
        self.subflows: dict[str, SubFlow] = {}  # by the node's id
        self._root = root
        self._report = root.report
        self._ports = ports
        self._scope = scope
        self._nodes: dict[str, Element] = {}
        self._gives: dict[str, dict[str, None]] = {}  # of the nodes whose ports are known here
        self._needs: dict[str, list[tuple[str, str | None, Place]]] = {}  # a node, and perhaps a port of it

    def graph(self, body: list[Value]) -> plan.Graph:
        nodes, outputs, exit_waits_for = [], dict[str, plan.Port](), tuple[str, ...]()
        for item in body:
            if not (isinstance(item, Element) and item.tag in NODES):
                self._refuse(item)
                continue
            id, reader = self._scope.id(item), self._root.reader(item)
            self._nodes.setdefault(id, item)
            self._needs.setdefault(id, [])
            if item.tag == "EntryNode":
                if self._ports:
                    self._gives[id] = dict.fromkeys(self._ports.inputs)
            elif item.tag == "ReturnNode":
                outputs, exit_waits_for = self._outputs(id, reader), self._wait_for(id, reader)
            else:
                nodes.append(self._node(id, reader))
            reader.finish()
        entry, exit = self._the_one("EntryNode"), self._the_one("ReturnNode")
        self._check_references()
        self._check_shape(entry)
        inputs = self._ports.inputs if self._ports else ()
        return plan.Graph(entry, inputs, tuple(nodes), exit, outputs, exit_waits_for)

    def _node(self, id: str, reader: Reader) -> plan.GraphNode:
        tag, inputs, wait_for = reader.element.tag, self._inputs(id, reader), self._wait_for(id, reader)
        if tag == "SubFlowNode":
            return plan.GraphNode(self._subflow(id, reader), inputs, wait_for)
        outputs = _port_names(reader, "outputs") if tag == "TransformNode" else None
        self._gives[id] = dict.fromkeys(outputs or ())
        reader.allow("type")  # a reference for tools
        written = reader.element.attributes
        # The TypeScript engine takes either name.
        src = "impl" if "impl" in written and "src" not in written else "src"
        code = replace(self._scope.code(reader, src), drops_result=outputs is None)
        return plan.GraphNode(plan.Run(id, code), inputs, wait_for, outputs)

    def _subflow(self, id: str, reader: Reader) -> plan.CallFlow:
        call = read_flow_ref(reader, '"eager-data-flow://shop.Classify"')
        if call and call.profile != "EagerDataFlow":
            remedy = 'Name one as "eager-data-flow://FQN", or call both flows from a control flow.'
            message = f"A SubFlowNode runs an EagerDataFlow, not {a(call.profile)}"
            self._report.error(call.place, "invalid-flow-ref", message, remedy)
        elif call:
            self._scope.calls.append(call)
            self.subflows[id] = SubFlow(call, reader.place("inputs"), tuple(_pairs(reader)), [])
        return plan.CallFlow(id, call.flow if call else "", "EagerDataFlow")

    def _outputs(self, id: str, reader: Reader) -> dict[str, plan.Port]:
        if self._ports:
            place, wanted = reader.place("inputs"), self._ports.outputs
            report_ports(place, tuple(_pairs(reader)), wanted, "the flow's outputPorts", self._report)
        return self._inputs(id, reader)

    def _inputs(self, id: str, reader: Reader) -> dict[str, plan.Port]:
        value, inputs = reader.value("inputs"), {}
        if value and not isinstance(value, Map):
            remedy = f"Write inputs = {{ name = {_A_PORT} }}."
            self._report.error(value, "invalid-attribute", f"inputs is {describe(value)}", remedy)
        for name, written in _pairs(reader).items():
            text = reader.text_of(f"The input {shorten(name)}", written, _A_PORT, "invalid-port-ref")
            if parts := _PORT.fullmatch(text or ""):
                inputs[name] = plan.Port(parts[1], parts[2])
                self._needs[id].append((parts[1], parts[2], written))
            elif text:
                message = f'"{shorten(text)}" names no port'
                self._report.error(written, "invalid-port-ref", message, f"Write {_A_PORT}.")
        return inputs

    def _wait_for(self, id: str, reader: Reader) -> tuple[str, ...]:
        awaited = []
        for text in _texts_if_any(reader, "waitFor", f"[{_A_NODE}]"):
            if parts := _NODE.fullmatch(str(text.value)):
                awaited.append(parts[1])
                self._needs[id].append((parts[1], None, text))
            else:
                message = f'"{shorten(str(text.value))}" names no node'
                self._report.error(text, "invalid-node-ref", message, f"Write {_A_NODE}.")
        return tuple(awaited)

    def _the_one(self, tag: str) -> str:
        found = [id for id, element in self._nodes.items() if element.tag == tag]
        if not found:
            self._report.error(
                self._root.element, "invalid-graph", f"The flow has no {tag}", f"Add <{tag} #id>."
            )
        for id in found[1:]:
            message = f"The flow already has {a(tag)}, on line {self._nodes[found[0]].line}"
            self._report.error(self._nodes[id], "invalid-graph", message, "Keep one of the two.")
        return found[0] if found else ""

    def _check_references(self) -> None:
        for node, port, place in (need for needs in self._needs.values() for need in needs):
            code = "invalid-node-ref" if port is None else "invalid-port-ref"
            if node not in self._nodes:
                remedy = suggest(node, self._nodes, "Correct the id, or add that node.")
                self._report.error(place, code, f"There is no node #{shorten(node)}", remedy)
            elif self._nodes[node].tag == "ReturnNode":
                self._report.error(place, code, "Nothing comes after the ReturnNode", "Name another node.")
            elif port is not None and node in self.subflows:
                self.subflows[node].taken.append((port, place))
            elif port is not None and node in self._gives:
                report_unknown_port(place, port, self._gives[node], f"#{shorten(node)}", self._report)

    def _check_shape(self, entry: str) -> None:
        """With no cycle, every node is reached from the entry if only the entry needs nothing."""
        for id, element in self._nodes.items():
            if entry and element.tag not in ("EntryNode", "ReturnNode") and not _names_anything(element):
                remedy = f'Give it an input, or waitFor = ["flow-node://#{shorten(entry)}"].'
                message = f"Nothing leads from the EntryNode to #{shorten(id)}"
                self._report.error(element, "unreachable-node", message, remedy)
        try:
            TopologicalSorter(
                {id: [need[0] for need in needs] for id, needs in self._needs.items()}
            ).prepare()
        except CycleError as error:
            cycle = error.args[1]
            place = next(place for node, _, place in self._needs[cycle[1]] if node == cycle[0])
            message = f"These nodes wait for each other: {shorten(' → '.join(cycle))}"
            self._report.error(place, "graph-cycle", message, "Remove one of those inputs or waitFors.")

    def _refuse(self, item: Value) -> None:
        remedy = f"Write {', '.join(NODES)}, or call this flow from a control flow that has the statements."
        if isinstance(item, Element):
            remedy = suggest(item.tag, NODES, remedy)
        self._report.error(
            item, "statement-not-allowed", f"Found {describe(item)} where a node belongs", remedy
        )


def _texts_if_any(reader: Reader, name: str, example: str) -> list[Scalar]:
    value = reader.value(name)
    return [] if isinstance(value, List) and not value.items else reader.texts(name, example)


def _pairs(reader: Reader) -> dict[str, Value]:
    value = reader.value("inputs")
    return {key: pair.value for key, pair in value.pairs.items()} if isinstance(value, Map) else {}


def _names_anything(node: Element) -> bool:
    """Even wrongly, which is reported by itself."""
    written = (node.attributes[name].value for name in ("inputs", "waitFor") if name in node.attributes)
    return any(
        value.pairs if isinstance(value, Map) else value.items if isinstance(value, List) else True
        for value in written
    )
