"""Blocks, and the RunBlocks that run them in place."""

from graphlib import CycleError, TopologicalSorter

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import BlockUse, Scope
from ctrlflow.definitions.diagnostics import Report, shorten, suggest
from ctrlflow.definitions.limits import setting
from ctrlflow.definitions.xnl.tree import Element

_SCHEME = "block://#"


def run_block(id: str, reader: Reader, scope: Scope) -> plan.RunBlock | None:
    reference, place = reader.string("block", f'"{_SCHEME}id"', "invalid-block-ref"), reader.place("block")
    if reference is None:
        return None
    name = reference.removeprefix(_SCHEME)
    if name == reference:
        message = f'"{shorten(reference)}" names no block'
        reader.report.error(place, "invalid-block-ref", message, f'Write "{_SCHEME}id".')
    elif name not in scope.blocks:
        remedy = suggest(
            name, scope.blocks, f"Add <Blocks [ <Block #{shorten(name)} [ … ]> ]> to the root's ()."
        )
        reader.report.error(place, "invalid-block-ref", f"There is no Block #{shorten(name)}", remedy)
    else:
        use = BlockUse(name, place, tuple(scope.forks), scope.crowded, scope.handler, scope.canceller)
        scope.block_uses.append(use)
    return plan.RunBlock(id, name)


def declare_blocks(root: Reader, scope: Scope) -> None:
    if not (element := root.child("Blocks")):
        return
    section = root.reader(element)
    for member in section.members(("Block",), "unexpected-element"):
        block = member.element
        member.body()
        if block.id is None:
            root.report.error(block, "statement-missing-id", "Block has no #id", "Write <Block #my-name.")
        elif (first := scope.blocks.setdefault(block.id, block)) is not block:
            message = f"#{shorten(block.id)} is already the id of the Block on line {first.line}"
            root.report.error(block, "duplicate-statement-id", message, "Rename one of the two.")
    section.finish()


def check_blocks(root: Reader, scope: Scope) -> dict[str, plan.Body]:
    """After the flow's own body. Each is read alone, and then again amid all that is around its uses."""
    uses: dict[str, list[tuple[str | None, BlockUse]]] = {name: [] for name in scope.blocks}
    bodies, sizes, with_tasks = {}, {}, set()
    for user in (None, *scope.blocks):
        if user:
            tasks, ids = len(scope.task_steps), scope.ids_taken
            bodies[user] = scope.body(root.reader(scope.blocks[user]))
            sizes[user] = scope.ids_taken - ids
            if len(scope.task_steps) > tasks:
                with_tasks.add(user)
        for use in scope.block_uses:
            uses[use.block].append((user, use))
        scope.block_uses.clear()
    reach = {None: _Reach(times=1)} | {name: _Reach() for name in scope.blocks}
    room = most = scope.limits.max_block_statements
    for name in _users_first(uses, root.report):
        block, here = scope.blocks[name], reach[name]
        for user, use in uses[name]:
            here.add(use, reach[user])
        _check_reach(block, here, name in with_tasks, scope, root.report)
        # Statements that wait for nothing are passed in one go, which holds up the whole worker.
        if 0 <= room < here.times * sizes[name]:
            message = f"With each of their uses, the blocks come to more than {most:,} statements here"
            remedy = f"Repeat work with ForEach or Until, or raise {setting('max_block_statements')}."
            root.report.error(block, "too-many-statements", message, remedy)
        room -= here.times * sizes[name]
        scope.forks, scope.crowded = list(here.forks), here.crowded
        scope.handler, scope.canceller = here.handler, here.canceller
        if here.forks or here.handler or here.canceller:
            scope.body(root.reader(block))
    return bodies


class _Reach:
    """All the ways from the flow's own body to one block, taken together."""

    def __init__(self, times: int = 0) -> None:
        self.times = times
        self.times_side_by_side = 0  # which counts no further than two
        self.depth = 0
        self.forks: dict[str, None] = {}
        self.crowded = False
        self.handler: str | None = None
        self.canceller: str | None = None

    def add(self, use: BlockUse, user: "_Reach") -> None:
        beside = user.times if {"Lane", "Candidate"} & {*use.forks} else user.times_side_by_side
        self.times += user.times
        self.times_side_by_side = min(2, self.times_side_by_side + beside)
        self.depth = max(self.depth, user.depth + 1)
        self.forks |= user.forks | dict.fromkeys(use.forks)
        self.crowded = self.crowded or use.crowded or user.crowded
        self.handler = self.handler or use.handler or user.handler
        self.canceller = self.canceller or use.canceller or (None if use.handler else user.canceller)


def _users_first(uses: dict[str, list[tuple[str | None, BlockUse]]], report: Report) -> list[str]:
    users = {name: [user for user, _ in each if user] for name, each in uses.items()}
    try:
        return list(TopologicalSorter(users).static_order())
    except CycleError as error:
        cycle = error.args[1]
        place = next(use.place for user, use in uses[cycle[1]] if user == cycle[0])
        message = f"A block runs itself: {shorten(' → '.join(cycle))}"
        report.error(place, "block-recursion", message, "To repeat work, use Until.")
        return []


def _check_reach(block: Element, reach: _Reach, has_tasks: bool, scope: Scope, report: Report) -> None:
    name, most = shorten(block.id or ""), scope.limits.max_xnl_depth
    if not reach.times:
        remedy = f'Remove it, or run it with <RunBlock #id {{ block = "{_SCHEME}{name}" }}>.'
        report.warning(block, "unused-block", f"The flow never runs the Block #{name}", remedy)
    if reach.depth == most + 1:
        remedy = f"Move a part into a flow of its own, or raise {setting('max_xnl_depth')}."
        report.error(block, "nesting-too-deep", f"Blocks run each other more than {most} deep here", remedy)
    if has_tasks and reach.times_side_by_side > 1:
        message = f"Several lanes or candidates run #{name}, and could activate its task at once"
        report.error(block, "duplicate-task-step", message, "Give each a TaskStep and a task of its own.")
