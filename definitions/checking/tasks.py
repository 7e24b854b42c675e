"""The TaskSpace, and the TaskSteps that activate its children."""

from ctrlflow.definitions import plan
from ctrlflow.definitions.accounts import Sort, read_account
from ctrlflow.definitions.checking.domains import DataChecker
from ctrlflow.definitions.checking.literal_refs import looks_like_input_ref, report_literal_input_ref
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Scope
from ctrlflow.definitions.diagnostics import Place, shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import setting
from ctrlflow.definitions.task_operations import DECISIONS, FOR_HOLDERS
from ctrlflow.definitions.xnl.tree import Element, Map, describe

_SCHEME = "task-space://#"
_LONGEST_ORDER = 10**9

Member = plan.Task | plan.TaskGroup


def task_step(id: str, reader: Reader, scope: Scope) -> plan.TaskStep | None:
    reader.allow("task", "config")
    if scope.profile != "BPCtrlFlow":
        scope.forbid(reader.element, "TaskStep needs a BPCtrlFlow", "Make the root a BPCtrlFlow.")
        return None
    if scope.crowded:
        message = "Several items of the ForEach would activate this one task at once"
        remedy = "Set its concurrency to 1, or move the TaskStep to a BPCtrlFlow that each item calls."
        reader.report.error(reader.element, "statement-not-allowed", message, remedy)
    reference = reader.string("task", f'"{_SCHEME}manager"', "invalid-task-ref")
    if reference is None or scope.tasks is None:
        return None
    name, place = reference.removeprefix(_SCHEME), reader.place("task")
    if name == reference or name not in scope.tasks:
        reader.report.error(place, "invalid-task-ref", *_why_no_task(reference, scope.tasks))
        return None
    if (first := scope.task_steps.setdefault(name, reader.element)) is not reader.element:
        message = f"The TaskStep on line {first.line} already activates #{shorten(name)}"
        remedy = "Give this one a task of its own. To ask again, put one TaskStep in an Until."
        reader.report.error(place, "duplicate-task-step", message, remedy)
    return plan.TaskStep(id, scope.tasks[name])


def _why_no_task(reference: str, children: dict[str, Member]) -> tuple[str, str]:
    if not reference.startswith(_SCHEME):
        return f'"{shorten(reference)}" names no task', f'Write "{_SCHEME}id".'
    name = reference.removeprefix(_SCHEME)
    for child in children.values():
        if _holds(child, name):
            return f"#{shorten(name)} is inside a group", f'Name the whole group: "{_SCHEME}{child.id}".'
    otherwise = f"Add <Task #{shorten(name)} {{ ownerAccount = … }}> to a TaskSpace, in task.space.xnl."
    return f"The TaskSpace has no child #{shorten(name)}", suggest(name, children, otherwise)


def _holds(member: Member, id: str) -> bool:
    return member.id == id or (
        isinstance(member, plan.TaskGroup) and any(_holds(m, id) for m in member.members)
    )


class SpaceChecker:
    def __init__(self, scope: Scope, data: DataChecker) -> None:
        self._scope = scope
        self._data = data
        self._ids: dict[str, Element] = {}

    def children(self, space: Reader) -> dict[str, Member]:
        space.string("name")
        children = {member.id: member for member in self._members(space)}
        space.finish(metadata=("apiVersion", "version"))
        most = self._scope.limits.max_tasks
        if len(self._ids) > most:
            message = f"The TaskSpace has {len(self._ids):,} tasks and groups, and the limit is {most:,}"
            remedy = f"Move some to a flow of their own, or raise {setting('max_tasks')}."
            space.report.error(space.element, "too-many-tasks", message, remedy)
        return children

    def _members(self, holder: Reader) -> list[Member]:
        ordered: list[tuple[float, Member]] = []
        for reader in holder.members(("Task", "TaskGroup"), "unexpected-element"):
            id, order = self._id(reader), reader.number("order", -_LONGEST_ORDER, _LONGEST_ORDER)
            member = self._task(id, reader) if reader.element.tag == "Task" else self._group(id, reader)
            # One with no order stays behind the one that it is written after.
            ordered.append((order if order is not None else ordered[-1][0] if ordered else 0, member))
        return [member for _, member in sorted(ordered, key=lambda pair: pair[0])]

    def _id(self, reader: Reader) -> str:
        element = reader.element
        if element.id is None:
            remedy = f"Write <{element.tag} #my-name."
            reader.report.error(element, "invalid-task", f"{element.tag} has no #id", remedy)
        elif (first := self._ids.setdefault(element.id, element)) is not element:
            message = f"#{shorten(element.id)} is already the id of the {first.tag} on line {first.line}"
            reader.report.error(element, "invalid-task", message, "Rename one of the two.")
        self._scope.check_length(element)
        return element.id or ""

    def _group(self, id: str, reader: Reader) -> plan.TaskGroup:
        group = plan.TaskGroup(
            id,
            reader.choice("executionMode", ("SEQUENTIAL", "ALL", "ANY")),
            tuple(self._members(reader)),
            reader.literal("name"),
        )
        if not group.members:
            remedy = "Write <TaskGroup #id [ <Task #id { … }> ]>."
            reader.report.error(reader.element, "invalid-task", "TaskGroup has no Task in its []", remedy)
        return group

    def _task(self, id: str, reader: Reader) -> plan.Task:
        reader.choice("status", ("NotStarted",), "invalid-task")
        task = plan.Task(
            id,
            reader.literal("name"),
            reader.literal("description"),
            _owner(reader),
            _excluded(reader),
            _operations(reader),
            self._form(reader),
            reader.input_ref("dueMs") or reader.timeout("dueMs"),
            reader.input_ref("remindEveryMs") or reader.period("remindEveryMs"),
        )

        if isinstance(task.owner, str) and task.owner.startswith("user:") and task.owner in task.exclude:
            message = "This Task excludes its own owner, so nobody can decide it until it is reassigned"
            reader.report.warning(reader.place("exclude"), "task-unowned", message, "Change one of the two.")
        return task

    def _form(self, reader: Reader) -> dict[str, plan.StateField] | None:
        form = reader.value("form")
        if isinstance(form, Map):
            return self._data.typed(form.pairs)
        if form:
            remedy = 'Write form = { amount = "number" note = "string?" }.'
            reader.report.error(
                reader.place("form"), "invalid-attribute", f"form is {describe(form)}", remedy
            )
        return None


def _owner(reader: Reader) -> str | plan.InputRef | None:
    if not reader.has("ownerAccount"):
        message = "This Task has no ownerAccount, so nobody can decide it until it is reassigned"
        reader.report.warning(reader.element, "task-unowned", message, 'Add { ownerAccount = "user:ana" }.')
    if reference := reader.input_ref("ownerAccount"):
        return reference
    text = reader.string("ownerAccount")
    return text and _account(text, None, reader.place("ownerAccount"), reader)


def _excluded(reader: Reader) -> tuple[str | plan.InputRef, ...]:
    return tuple(
        reader.as_input_ref("exclude", text) or _account(str(text.value), "user", text, reader)
        for text in reader.texts("exclude", '["input://claimant" "user:ana"]')
    )


def _account(text: str, only: Sort | None, place: Place, reader: Reader) -> str:
    if looks_like_input_ref(text):  # "user:input://claimant" would bar nobody
        report_literal_input_ref(place, text, reader.report)
    try:
        return read_account(text, only)
    except CtrlflowError as error:
        reader.report.refusal(place, "invalid-account", error)
        return text


def _operations(reader: Reader) -> tuple[str, ...]:
    operations, place = reader.strings("operations", '["complete" "refuse"]'), reader.place("operations")
    for operation in operations:
        if operation not in FOR_HOLDERS:
            remedy = suggest(operation, FOR_HOLDERS, f"Use {', '.join(FOR_HOLDERS)}.")
            reader.report.error(place, "invalid-task", f"{shorten(operation)} is no operation", remedy)
            return ()
    if operations and not DECISIONS.keys() & operations:
        message = "None of these operations decides the task"
        reader.report.error(place, "invalid-task", message, f"Add one of {', '.join(DECISIONS)}.")
    return operations
