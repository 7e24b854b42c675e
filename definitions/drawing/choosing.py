"""Finds the definition that a path and a name mean, and draws it if it is sound enough."""

from pathlib import Path
from typing import NamedTuple

from ctrlflow.definitions.bundles.discovery import Finder
from ctrlflow.definitions.bundles.layout import real
from ctrlflow.definitions.checking.flow import Checked, check_bundle
from ctrlflow.definitions.checking.workforce import DomainPack
from ctrlflow.definitions.diagnostics import Diagnostic, Report, shorten, suggest
from ctrlflow.definitions.drawing.automation import draw_automation
from ctrlflow.definitions.drawing.diagram import Diagram
from ctrlflow.definitions.drawing.flow import draw_flow
from ctrlflow.definitions.drawing.pack import Member, draw_pack
from ctrlflow.definitions.drawing.workforce import draw_agent, draw_resource_type, draw_workflow
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.workforce.definitions import Agent, ResourceType, Workflow

_MOST_NAMED = 20
# These leave the plan whole.
_ABOUT_CODE = (
    "vfs-ref-missing",
    "code-ref-export-missing",
    "code-syntax-error",
    "runtime-capability-unavailable",
)


class Drawing(NamedTuple):
    diagnostics: list[Diagnostic]
    diagram: Diagram | None = None  # None if the diagnostics forbid one
    name: str = ""
    kind: str = ""  # the root's tag


def draw_path(path: Path, name: str | None, workspace: Path | None, limits: Limits) -> Drawing:
    """Each definition is checked alone, so one is drawn whatever is wrong with those that it names."""
    report = Report()
    found = _check_all(path, workspace, limits, report)
    candidates = _named(name, found) if name else _meant(path, found)
    if not candidates:
        return Drawing(report.diagnostics)
    chosen = candidates[0]
    drawn = candidates
    if isinstance(chosen.definition, DomainPack):
        found = found if path.is_dir() else _check_all(path.parent, workspace, limits, report)
        includes = [str(each.value) for each in chosen.definition.includes]
        drawn = [chosen, *(each for each in found if not includes or _name(each) in includes)]
    diagnostics = list(dict.fromkeys(said for each in drawn for said in each.report.diagnostics))
    diagnostics.sort(key=lambda each: (each.file, each.line, each.column))
    if not (chosen.root and all(map(_is_drawable, drawn))):
        return Drawing(diagnostics)
    return Drawing(diagnostics, _draw(chosen, found), _name(chosen), chosen.root.tag)


def _check_all(path: Path, workspace: Path | None, limits: Limits, report: Report) -> list[Checked]:
    bundles = {real(bundle.entry): bundle for bundle in Finder(report).under(path)}
    return [check_bundle(bundle, workspace, limits) for bundle in bundles.values()]


def _meant(path: Path, found: list[Checked]) -> list[Checked]:
    """The only definition, or else the flow that `run` would take."""
    flows = [each for each in found if each.is_flow]
    if len(found) <= 1:
        return found
    if len(flows) == 1 or (flows and flows[0].bundle.is_folder and flows[0].bundle.entry.parent == path):
        return flows[:1]
    if unread := [each for each in found if not _name(each)]:
        return unread
    raise CtrlflowError(
        "usage", f"{path} holds {len(found):,} definitions. Give --flow one of {_names(found)}."
    )


def _named(name: str, found: list[Checked]) -> list[Checked]:
    """Or else the files that are too broken to show a name, as one of those may be it."""
    named = [each for each in found if _name(each) == name]
    if len(named) > 1:
        message = (
            f"{shorten(name)} is defined at {named[0].root} and at {named[1].root}. Give only one's path."
        )
        raise CtrlflowError("duplicate-flow", message)
    if found and not named and all(map(_name, found)):
        remedy = suggest(name, list(map(_name, found)), f"Give one of {_names(found)}.")
        raise CtrlflowError("definition-not-found", f"The path holds no {shorten(name)}. {remedy}")
    return named or [each for each in found if not _name(each)]


def _name(checked: Checked) -> str:
    return (checked.root and checked.root.id) or ""


def _names(found: list[Checked]) -> str:
    names = sorted({shorten(_name(each)) for each in found})
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _is_drawable(checked: Checked) -> bool:
    excused = _ABOUT_CODE if checked.revision else ()  # as a root that cannot be run has no plan
    return all(each.severity != "error" or each.code in excused for each in checked.report.diagnostics)


def _draw(chosen: Checked, found: list[Checked]) -> Diagram:
    match chosen.definition:
        case Workflow():
            return draw_workflow(chosen.definition)
        case Agent():
            return draw_agent(chosen.definition)
        case ResourceType():
            return draw_resource_type(chosen.definition)
        case DomainPack(name, version, includes):
            known = {_name(each): member for each in found if (member := _member(each))}
            return draw_pack(name, version, [str(each.value) for each in includes], known)
    if chosen.automation:
        return draw_automation(chosen.automation)
    assert chosen.revision
    return draw_flow(chosen.revision.plan)


def _member(checked: Checked) -> Member | None:
    if isinstance(checked.definition, DomainPack) or not _is_drawable(checked):
        return None
    return checked.revision.plan if checked.revision else checked.automation or checked.definition
