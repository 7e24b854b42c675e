"""Nodes, boxes and edges, with plain text for labels. Nothing here knows a drawing language."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Shape = Literal["step", "terminal", "decision", "call", "wait", "person", "fork", "data"]
Label = tuple[str, ...]  # its lines


class Node(NamedTuple):
    key: str  # the diagram's own, so that no user's id has to be a name in a drawing language
    shape: Shape
    label: Label
    id: str | None  # of the statement, state or action that it stands for


class Edge(NamedTuple):
    start: Node
    end: Node
    label: Label
    dashed: bool


@dataclass
class Box:
    members: "list[Node | Box]" = field(default_factory=list)


class Diagram:
    def __init__(self, direction: Literal["down", "right"] = "down") -> None:
        self.direction = direction
        self.top = Box()
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self._open = self.top

    def node(self, shape: Shape, *label: str | None, id: str | None = None) -> Node:
        """Empty lines are left out of a label."""
        node = Node(f"n{len(self.nodes)}", shape, _lines(label), id)
        self.nodes.append(node)
        self._open.members.append(node)
        return node

    def edge(self, start: Node, end: Node, *label: str | None, dashed: bool = False) -> None:
        self.edges.append(Edge(start, end, _lines(label), dashed))

    @contextmanager
    def box(self, *, at_top: bool = False) -> Iterator[None]:
        """Holds the nodes that are made within it."""
        around, self._open = self._open, Box()
        (self.top if at_top else around).members.append(self._open)
        yield
        self._open = around


def _lines(label: Iterable[str | None]) -> Label:
    return tuple(filter(None, label))
