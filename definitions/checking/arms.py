"""The statements that hold several bodies: If, Fallback, Ensure, Parallel and Race."""

from collections.abc import Iterator

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Scope


def if_(id: str, reader: Reader, scope: Scope) -> plan.If:
    branches: list[plan.Branch] = []
    otherwise: plan.Body = ()
    for member, last in _section(reader, "Branches", ("Branch", "Otherwise"), "invalid-if-branches"):
        if member.element.tag == "Branch":
            branch_id = scope.id(member.element, _positional(id, len(branches)))
            branches.append(plan.Branch(branch_id, scope.body(member), scope.code(member, "when")))
            continue
        otherwise = scope.body(member)
        if not last:
            message = "Otherwise is not the last of the Branches"
            remedy = "Keep one Otherwise, after every Branch."
            reader.report.error(member.element, "otherwise-not-last", message, remedy)
    if not branches:
        remedy = 'Write <If #id ( <Branches [ <Branch #id { when = "…" } [ … ]> ]> )>.'
        reader.report.error(reader.element, "invalid-if-branches", "If has no Branch in its Branches", remedy)
    return plan.If(id, tuple(branches), otherwise)


def fallback(id: str, reader: Reader, scope: Scope) -> plan.Fallback:
    arms: list[plan.Strategy] = []
    for member in reader.members(("Strategy",), "unexpected-element"):
        on = member.strings("on", '["timeout"]')
        if on and not arms:
            message = "The first Strategy has an on, but no fault comes before it"
            remedy = "Move on to the Strategy that is to take those faults."
            reader.report.error(member.place("on"), "invalid-attribute", message, remedy)
        strategy_id = scope.id(member.element, _positional(id, len(arms)))
        arms.append(plan.Strategy(strategy_id, scope.body(member), on))
    if not arms:
        remedy = "Write <Fallback #id [ <Strategy #id [ … ]> ]>."
        reader.report.error(reader.element, "empty-fallback", "Fallback has no Strategy", remedy)
    return plan.Fallback(id, tuple(arms))


def ensure(id: str, reader: Reader, scope: Scope) -> plan.Ensure:
    on_fault, on_cancel = _handler(reader, scope, "OnFault"), _handler(reader, scope, "OnCancel")
    if on_fault is None and on_cancel is None:
        remedy = "Write <Ensure #id ( <OnFault [ … ]> <OnCancel [ … ]> ) [ … ]>."
        reader.report.error(reader.element, "empty-ensure", "Ensure has no OnFault and no OnCancel", remedy)
    elif on_cancel is None and scope.canceller:
        reader.report.warning(
            reader.element,
            "missing-on-cancel",
            f"The {scope.canceller} around this Ensure may cancel it, and then its OnFault does not run",
            "Add an OnCancel that undoes the work too, or an empty <OnCancel> if none is needed.",
        )
    scope.has_ensure = True
    grace = reader.duration("graceMs")
    return plan.Ensure(
        id, scope.body(reader), on_fault, on_cancel, plan.DEFAULT_GRACE_MS if grace is None else grace
    )


def parallel(id: str, reader: Reader, scope: Scope) -> plan.Parallel:
    reader.choice("join", ("all",), "invalid-parallel-join")
    return plan.Parallel(id, _side_by_side(reader, scope, "Lane", "empty-parallel"))


def race(id: str, reader: Reader, scope: Scope) -> plan.Race:
    return plan.Race(
        id,
        _side_by_side(reader, scope, "Candidate", "empty-race"),
        reader.choice("mode", ("first-success", "first-completed"), "invalid-race-mode", required=True),
    )


def _handler(reader: Reader, scope: Scope, tag: str) -> plan.Body | None:
    element = reader.child(tag)
    if element is None:
        return None
    handler = reader.reader(element)
    around, scope.handler = scope.handler, tag
    body = scope.body_under(None, handler)
    scope.handler = around
    handler.finish()
    return body


def _side_by_side(reader: Reader, scope: Scope, tag: str, code: str) -> tuple[plan.Arm, ...]:
    members = _section(reader, f"{tag}s", (tag,), "unexpected-element")
    owner = reader.element.tag
    arms = tuple(plan.Arm(scope.id(member.element), scope.body_under(owner, member)) for member, _ in members)
    if not arms:
        remedy = f"Write <{owner} #id ( <{tag}s [ <{tag} #id [ … ]> ]> )>."
        reader.report.error(reader.element, code, f"{owner} has no {tag} in its {tag}s", remedy)
    return arms


def _section(reader: Reader, section: str, tags: tuple[str, ...], code: str) -> Iterator[tuple[Reader, bool]]:
    """The members of a () child, each with whether it is the last."""
    if element := reader.child(section):
        holder = reader.reader(element)
        for member in holder.members(tags, code):
            yield member, member.element is element.body[-1]
        holder.finish()


def _positional(parent: str, index: int) -> str:
    # No written id can hold a tilde.
    return f"{parent}~{index + 1}"
