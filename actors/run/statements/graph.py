"""An EagerDataFlow's graph: a fork that has room for a node once all that it needs is done."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec import Raw

from ctrlflow.actors.run.logic import NOTHING, Context, Enter, Logic, Next, Raise, Suspend, refuse
from ctrlflow.actors.run.state import Forking, Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import Value, encode, within_limits

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


class _Progress(Value):
    """What the graph's frame holds. A data flow lives in memory, so this is never stored."""

    __slots__ = ("fork", "inputs", "order", "ports", "readers", "unmet")

    def __init__(self, width: int, unmet: Mapping[str, int], readers: Mapping[plan.Port, int]) -> None:
        super().__init__(NOTHING.json)
        self.fork = Forking(total=0, width=width)
        self.order: list[plan.GraphNode] = []  # the nodes as they became ready, and so by their strands
        self.inputs: dict[int, Value] = {}  # of those that have not begun
        self.unmet = dict(unmet)
        self.ports: dict[plan.Port, Raw] = {}
        self.readers = dict(readers)  # how many are yet to read each port

    def take(self, inputs: Mapping[str, plan.Port]) -> dict[str, Raw]:
        taken = {name: self.ports[port] for name, port in inputs.items()}
        for port in inputs.values():
            self.readers[port] -= 1
            if not self.readers[port]:
                del self.ports[port]
        return taken


class Graph(Logic[plan.Graph]):
    gathers = False

    def begin(self, frame: Frame, run: Context) -> Next:
        graph, input = self.statement, frame.value
        frame.value = progress = _Progress(len(graph.nodes), self._unmet, self._readers)
        given = _with_exactly(graph.input_ports, input, "The flow's input", "inputPorts")
        if refusal := self._publish(graph.id, given, frame, run):
            return refusal
        return Suspend(progress.fork) if graph.nodes else self.on_joined(frame, (), run)

    def strand(self, frame: Frame, index: int) -> Enter:
        progress = _progress(frame)
        return Enter((progress.order[index].statement,), progress.inputs.pop(index), self._call_path(frame))

    def on_strand(self, frame: Frame, index: int, output: Value, run: Context) -> Next | None:
        node = _progress(frame).order[index]
        try:
            return self._publish(node.statement.id, self._ports_of(node, output), frame, run)
        except CtrlflowError as error:
            return self._refuse(error, node.statement.id, frame)

    def on_joined(self, frame: Frame, results: Sequence[Value], run: Context) -> Next:
        exit = Frame(self.statement.exit, self._path_of(self.statement.exit, frame), NOTHING)
        return run.finish_with(_progress(frame).take(self.statement.outputs), exit)

    def _ports_of(self, node: plan.GraphNode, output: Value) -> dict[str, Raw]:
        if isinstance(node.statement, plan.Run):
            what = f"The result of {node.statement.src.export}"
            return {} if node.outputs is None else _with_exactly(node.outputs, output, what, "outputs")
        ports = _split_object(output.json)
        if lacking := [name for name in self._read_of[node.statement.id] if name not in ports]:
            raise CtrlflowError(
                "port-mismatch",
                f"{node.statement.flow}, as it is now deployed, has no output port {_listed(lacking)}. "
                "Check the two flows together, and deploy both.",
            )
        return ports

    def _publish(self, id: str, ports: Mapping[str, Raw], frame: Frame, run: Context) -> Raise | None:
        progress = _progress(frame)
        progress.ports |= {plan.Port(id, name): ports[name] for name in self._read_of[id]}
        for node in self._followers[id]:
            follower = node.statement.id
            progress.unmet[follower] -= 1
            if progress.unmet[follower]:
                continue
            try:
                input = within_limits(
                    encode(progress.take(node.inputs)), f"The input of {follower}", run.limits
                )
            except CtrlflowError as error:
                return self._refuse(error, follower, frame)
            progress.inputs[len(progress.order)] = input
            progress.order.append(node)
            progress.fork.total += 1
        return None

    def _refuse(self, error: CtrlflowError, node: str, frame: Frame) -> Raise:
        return refuse(error, Frame(node, self._path_of(node, frame), NOTHING))

    def _path_of(self, node: str, frame: Frame) -> str:
        return frame.path.removesuffix(self.statement.id) + node

    def _call_path(self, frame: Frame) -> str:
        return self._path_of("", frame).removesuffix("/")

    @cached_property
    def _followers(self) -> Mapping[str, list[plan.GraphNode]]:
        followers = defaultdict(list)
        for node in self.statement.nodes:
            for needed in _needs(node):
                followers[needed].append(node)
        return followers

    @cached_property
    def _unmet(self) -> Mapping[str, int]:
        return {node.statement.id: len(_needs(node)) for node in self.statement.nodes}

    @cached_property
    def _readers(self) -> Mapping[plan.Port, int]:
        inputs = (self.statement.outputs, *(node.inputs for node in self.statement.nodes))
        return Counter(port for each in inputs for port in each.values())

    @cached_property
    def _read_of(self) -> Mapping[str, list[str]]:
        names = defaultdict(list)
        for port in self._readers:
            names[port.node].append(port.name)
        return names


def _progress(frame: Frame) -> _Progress:
    assert isinstance(frame.value, _Progress)
    return frame.value


def _needs(node: plan.GraphNode) -> set[str]:
    return {*node.wait_for, *(port.node for port in node.inputs.values())}


def _with_exactly(names: Collection[str], value: Value, what: str, attribute: str) -> dict[str, Raw]:
    if not value.json.lstrip().startswith(b"{"):
        problem = "is no object"
    elif (ports := _split_object(value.json)).keys() == set(names):
        return ports
    elif lacking := [name for name in names if name not in ports]:
        problem = f"lacks {_listed(lacking)}"
    else:
        problem = f"also has {_listed(sorted(ports.keys() - set(names)))}"
    remedy = f"Give an object with exactly the keys of {attribute}: {_listed(names) or 'none'}."
    raise CtrlflowError("port-mismatch", f"{what} {problem}. {remedy}")


def _listed(names: Collection[str]) -> str:
    return shorten(", ".join(names))
