"""A plan as a diagram. Each statement is one node, and one that encloses others heads a box around them."""

from typing import NamedTuple

from ctrlflow.definitions import plan
from ctrlflow.definitions.drawing.data_flow import draw_graph
from ctrlflow.definitions.drawing.diagram import Diagram, Node
from ctrlflow.definitions.drawing.phrases import call, detail, duration, text
from ctrlflow.definitions.drawing.steps import Drawn, statement_node


class _Exit(NamedTuple):
    """An edge that waits for whatever comes next."""

    start: Node
    label: tuple[str | None, ...] = ()
    dashed: bool = False


def draw_flow(flow: plan.Plan) -> Diagram:
    if flow.body and isinstance(flow.body[0], plan.Graph):
        return draw_graph(flow, flow.body[0])
    return _Drawing(flow).draw()


class _Drawing:
    def __init__(self, flow: plan.Plan) -> None:
        self._flow = flow
        self._diagram = Diagram()
        self._start = self._diagram.node("terminal", flow.flow, flow.profile)
        # Each is drawn once, however many statements use it.
        self._blocks: dict[str, tuple[Node, bool]] = {}  # with whether it can run off its end
        self._tasks: dict[str, Node] = {}

    def draw(self) -> Diagram:
        self._end(self._body(self._flow.body, _Exit(self._start)), "end")
        for name in self._flow.blocks:
            self._block(name)
        return self._diagram

    def _body(self, body: plan.Body, entry: _Exit) -> list[_Exit]:
        exits = [entry]
        for statement in body:
            assert not isinstance(statement, plan.Graph)
            if isinstance(statement, plan.Enclosing | plan.Armed):
                with self._diagram.box():
                    head = self._head(statement, exits)
                    exits = self._onwards(statement, head)
                if isinstance(statement, plan.Ensure):  # outside the box, which is what they look after
                    self._handler(head, statement.on_fault, "on fault", "the fault goes on")
                    self._handler(head, statement.on_cancel, "on cancel", "the cancellation goes on")
            else:
                exits = self._onwards(statement, self._head(statement, exits))
        return exits

    def _head(self, statement: Drawn, entries: list[_Exit]) -> Node:
        return self._join(entries, statement_node(self._diagram, statement))

    def _onwards(self, statement: Drawn, head: Node) -> list[_Exit]:
        """Draws what the statement holds, and gives the ways out of it."""
        match statement:
            case plan.If():
                ways = [(arm.body, _Exit(head, (arm.id, call(arm.when)))) for arm in statement.branches]
                ways.append((statement.otherwise, _Exit(head, ("otherwise",))))
                return [exit for body, entry in ways for exit in self._body(body, entry)]
            case plan.Fallback():
                return self._strategies(statement, head)
            case plan.Parallel() | plan.Race():
                return self._side_by_side(statement, head)
            case plan.Until():
                self._join(self._body(statement.body, _Exit(head, ("false",))), head)
                return [_Exit(head, ("true",))]
            case plan.ForEach():
                self._join(self._body(statement.body, _Exit(head, ("each item",))), head)
                return [_Exit(head, ("all done",))]
            case plan.Retry() | plan.Timeout() | plan.Ensure():
                return self._body(statement.body, _Exit(head))
            case plan.Return():
                return []
            case plan.Restart():
                self._diagram.edge(head, self._start, dashed=True)
                return []
            case plan.RunBlock():
                block, comes_back = self._block(statement.block)
                self._diagram.edge(head, block, "runs", dashed=True)
                return [_Exit(head)] if comes_back else []
            case plan.TaskStep():
                self._diagram.edge(head, self._task(statement.task), dashed=True)
        return [_Exit(head)]

    def _strategies(self, fallback: plan.Fallback, head: Node) -> list[_Exit]:
        exits = []
        for number, strategy in enumerate(fallback.arms, 1):
            cause = f"on {text(', '.join(strategy.on)) or 'any fault'}" if number > 1 else None
            exits += self._body(strategy.body, _Exit(head, (f"{number}: {strategy.id}", cause), number > 1))
        return exits

    def _side_by_side(self, fork: plan.Parallel | plan.Race, head: Node) -> list[_Exit]:
        arms = [self._body(arm.body, _Exit(head, (arm.id,))) for arm in fork.arms]
        if not (any(arms) if isinstance(fork, plan.Race) else all(arms)):  # a Return ends the whole flow
            self._end([exit for exits in arms for exit in exits], "until another lane ends the flow")
            return []
        meeting = self._diagram.node("fork", fork.mode if isinstance(fork, plan.Race) else "all lanes")
        return [_Exit(self._join([exit for exits in arms for exit in exits], meeting))]

    def _handler(self, head: Node, body: plan.Body | None, cause: str, afterwards: str) -> None:
        if body is not None:
            self._end(self._body(body, _Exit(head, (cause,), dashed=True)), afterwards)

    def _block(self, name: str) -> tuple[Node, bool]:
        if name not in self._blocks:
            with self._diagram.box(at_top=True):
                head = self._diagram.node("terminal", name, "Block")
                exits = self._body(self._flow.blocks[name], _Exit(head))
                self._end(exits, "back to the RunBlock")
            self._blocks[name] = head, bool(exits)
        return self._blocks[name]

    def _task(self, task: plan.Task | plan.TaskGroup) -> Node:
        if task.id in self._tasks:
            return self._tasks[task.id]
        name = text(task.name or task.id)
        if isinstance(task, plan.Task):
            due = None if task.due_ms is None else f"due in {duration(task.due_ms)}"
            node = self._diagram.node("person", name, detail("for", task.owner), due)
        else:
            node = self._diagram.node("fork", name, f"TaskGroup, {task.mode}")
            for number, member in enumerate(task.members, 1):
                turn = str(number) if task.mode == "SEQUENTIAL" else None
                self._diagram.edge(node, self._task(member), turn, dashed=True)
        return self._tasks.setdefault(task.id, node)

    def _end(self, exits: list[_Exit], label: str) -> None:
        if exits:
            self._join(exits, self._diagram.node("terminal", label))

    def _join(self, exits: list[_Exit], node: Node) -> Node:
        for start, label, dashed in exits:
            self._diagram.edge(start, node, *label, dashed=dashed)
        return node
