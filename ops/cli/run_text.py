"""Runs and their events, for people to read."""

from argparse import Namespace
from collections import Counter, deque
from typing import Any

from msgspec import UNSET

from ctrlflow.ops.api.calls import Calls, Json
from ctrlflow.ops.api.views import Run
from ctrlflow.ops.cli.command import FINE, NOT_ENDED, REFUSED
from ctrlflow.ops.cli.output import Output, as_json, one_line
from ctrlflow.ops.cli.shell import command_line

_MOST_WAITS = 10
_DETAIL_WIDTH = 100


def exit_code(run: Run) -> int:
    return FINE if run.status == "completed" else REFUSED if run.ended else NOT_ENDED


async def show_run(run: Run, calls: Calls, given: Namespace, out: Output) -> None:
    if out.json:
        return out.answer(run, "")
    if run.flow is None:
        lines = [
            f"The message is stored, and no run {one_line(run.id)} has taken it yet.",
            "If that run is not started in time, a signal for it becomes a dead letter.",
        ]
    else:
        state = run.status if run.status in ("completed", "failed") else f"is {run.status}"
        state = "is being cancelled, and waits for its handlers or steps" if run.cancelling is True else state
        lines = [f"Run {one_line(run.id)} of {one_line(run.flow)} {state}."]
    if run.status == "completed":
        lines.append(as_json(run.output, indent=2))
    elif run.status == "failed":
        lines += _fault_lines(run.fault)
    if run.handler_faults is not UNSET:
        lines += _handler_lines(run.handler_faults, "  ")
    lines += await _wait_lines(run, calls, given)
    if run.cancelling is True:
        lines += ["To end it without them:", f"  {command_line(given, 'cancel --force', run.id)}"]
    return out.answer(run, "\n".join(lines + _state_lines(run)))


def event_line(event: Json, *, with_id: bool = False) -> str:
    what, data = event["type"].removeprefix("ctrlflow.").removeprefix("run."), event["data"]
    parts = [event["time"], event["subject"] if with_id else "", f"{event['seq']:>3}", f"{what:<18}"]
    detail = _detail(what, data)
    cut = detail if len(detail) <= _DETAIL_WIDTH else f"{detail[:_DETAIL_WIDTH]}…"
    return one_line("  ".join(filter(None, [*parts, data.get("path"), cut]))).rstrip()


def _detail(what: str, data: Json) -> str:
    if fault := data.get("fault", data if "code" in data else None):
        return f"{fault.get('code')}: {fault.get('message')}"
    if what == "wait.opened":
        return _awaited(data)
    if what == "signal.kept":
        return f"{data['signalKind']} {data['signalKey']}"
    if what == "handler.started":
        return f"on {data['on']}"
    if what == "restarted":
        return f"generation {data['generation']}"
    if what == "items.selected":
        return str(data["count"])
    for name in ("flow", "reason"):
        if data.get(name):
            return str(data[name])
    return next((as_json(data[name]) for name in ("output", "answer") if name in data), "")


def _awaited(wait: Json) -> str:
    if wait["kind"] == "child":
        return f"the child run {wait['child']}"
    if wait["kind"] == "limit":
        return f"a slot of the limit {wait['limit']}"
    what = (
        f"the {'correlated ' if wait.get('correlate') else ''}signal {wait['signalKind']} {wait['signalKey']}"
        if wait["signalKind"]
        else f"its {wait['kind']}"
    )
    return f"{what}, until {wait['deadline']}" if wait["deadline"] else what


def _fault_lines(fault: Any, indent: str = "  ") -> list[str]:
    lines = [indent + one_line(f"{fault['code']} at {fault['path']}: {fault['message']}")]
    if fault.get("data") is not None:
        lines.append(f"{indent}  data: {as_json(fault['data'])}")
    lines += [f"{indent}  {line}" for line in (fault.get("traceback") or "").splitlines()]
    lines += [line for cause in fault.get("causes") or () for line in _fault_lines(cause, indent + "  ")]
    return lines + _handler_lines(fault.get("handlerFaults") or [], indent)


def _handler_lines(faults: list[Any], indent: str) -> list[str]:
    title = f"{indent}A handler failed too:"
    return [line for fault in faults for line in (title, *_fault_lines(fault, indent + "  "))]


def _state_lines(run: Run) -> list[str]:
    if run.state is UNSET or run.values is UNSET:
        return []
    lines = [f"Generation: {run.generation}"] if run.generation else []
    lines.append(f"State: {as_json(run.state, indent=2)}")
    lines += [f"Value at {one_line(at['path'])}: {as_json(at['value'])}" for at in run.values[:_MOST_WAITS]]
    if len(run.values) > _MOST_WAITS:
        lines.append(f"And {len(run.values) - _MOST_WAITS:,} more values, which --json shows")
    return lines


async def _wait_lines(run: Run, calls: Calls, given: Namespace) -> list[str]:
    """Its first waits, those of its children in place of theirs, and the commands that would answer them."""
    lines: list[str] = []
    commands: list[str] = []
    unshown = deque(_addressed(run))
    while unshown and len(lines) < _MOST_WAITS:
        id, wait, token = unshown.popleft()
        if wait["kind"] == "child" and (inner := _addressed(await calls.status(wait["child"]))):
            unshown.extendleft(reversed(inner))
            continue
        place = wait["path"] if id == run.id else f"{wait['path']} in the child run {id}"
        lines.append(one_line(f"  {place} waits for {_awaited(wait)}"))
        if wait.get("correlate"):
            commands.append(f"  {command_line(given, 'correlate', wait['signalKind'], wait['signalKey'])}")
        elif wait["kind"] == "signal":
            words = (id, wait["signalKind"], wait["signalKey"])
            commands.append(f"  {command_line(given, 'signal', *words, token=token)}")
    if unshown:
        lines.append(f"  and {len(unshown):,} more, which --json shows")
    return [*lines, "To move it on, with any --payload that it needs:", *commands] if commands else lines


def _addressed(run: Run) -> list[tuple[str, Json, str | None]]:
    """Each wait, with its token if its kind and key would not tell it from another."""
    names = Counter((wait["signalKind"], wait["signalKey"]) for wait in run.waits)
    return [
        (run.id, wait, wait["resumeToken"] if names[wait["signalKind"], wait["signalKey"]] > 1 else None)
        for wait in run.waits
    ]
