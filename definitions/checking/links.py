"""What the definitions that were given together say of each other. Any other may be adopted later."""

from collections.abc import Iterator, Mapping

from ctrlflow.definitions.checking.flow import Checked
from ctrlflow.definitions.checking.profiles import a
from ctrlflow.definitions.checking.workforce import DomainPack
from ctrlflow.definitions.contracts import Contract, misfit
from ctrlflow.definitions.diagnostics import Place, shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.paths import is_reference
from ctrlflow.definitions.workforce.definitions import Agent, ResourceType, Workflow, read_assignee
from ctrlflow.definitions.xnl.tree import Element


def check_links(given: Mapping[str, Checked]) -> None:
    links = _Links(given)
    for checked in given.values():
        if checked.report.failed:
            continue
        if isinstance(definition := checked.definition, Workflow | ResourceType):
            links.requirements(checked, definition)
        elif isinstance(definition, Agent):
            links.agent(checked, definition)
        elif isinstance(definition, DomainPack):
            links.pack(checked, definition)
        elif checked.automation and checked.automation.then == "CreateIssue":
            links.creation(checked, checked.automation.effect)
        elif checked.automation and checked.automation.then == "SubmitResult":
            links.submission(checked, checked.automation.effect)
        for requirement, action, place in checked.actions:
            links.action(checked, requirement, action, place)


class _Links:
    def __init__(self, given: Mapping[str, Checked]) -> None:
        # What has errors of its own was not read in full, and nothing is held against it.
        self._sound = {name: each.definition for name, each in given.items() if not each.report.failed}
        self._tags = {name: each.root.tag for name, each in given.items() if each.root}
        workflows = [each.definition for each in given.values() if isinstance(each.definition, Workflow)]
        self._workflows = workflows
        self._slots = {
            name for each in workflows for slot in each.slots for name in (slot, f"{each.name}/{slot}")
        }

    def requirements(self, checked: Checked, definition: Workflow | ResourceType) -> None:
        for element in _within(checked, "Requires"):
            needed = definition.requires[element.id or ""]
            type = self._find(needed.type, "ResourceType", element, checked)
            if isinstance(type, ResourceType) and needed.capability not in (None, *type.capabilities):
                message = f"{type.name} has no capability {shorten(str(needed.capability))}"
                remedy = suggest(
                    str(needed.capability), type.capabilities, "Add it to that type's capabilities."
                )
                checked.report.error(element, "unknown-capability", message, remedy)

    def agent(self, checked: Checked, agent: Agent) -> None:
        for slot in agent.fills if self._slots else ():
            if "/" in slot and slot.partition("/")[0] not in self._tags:
                continue
            if checked.root and slot not in self._slots:
                message = f"No Workflow in the given paths has a slot {shorten(slot)}"
                remedy = suggest(slot, self._slots, "Correct it, unless the Project adopts another that has.")
                checked.report.warning(checked.root, "unknown-slot", message, remedy)

    def pack(self, checked: Checked, pack: DomainPack) -> None:
        for named in pack.includes:
            if self._tags.get(name := str(named.value), "DomainPack") == "DomainPack":
                remedy = suggest(name, self._tags, "Give the path of the folder that holds them all.")
                checked.report.error(
                    named,
                    "definition-not-found",
                    f"{shorten(name)} is not among the given paths' definitions",
                    remedy,
                )
        included = {str(each.value) for each in pack.includes}
        for named in pack.includes:
            definition = self._sound.get(str(named.value))
            for needed in (
                definition.requires.values() if isinstance(definition, Workflow | ResourceType) else ()
            ):
                if needed.type in self._tags and needed.type not in included:
                    remedy = "Add it to includes, unless another pack has it."
                    checked.report.warning(
                        named, "pack-incomplete", f"It requires {needed.type}, which is left out", remedy
                    )

    def action(self, checked: Checked, requirement: str, action: str, place: Place) -> None:
        requires = [(id, each.type) for workflow in self._workflows for id, each in workflow.requires.items()]
        types = [self._sound.get(type) for id, type in requires if id == requirement]
        if self._workflows and not types:
            _warn_of_unknown(
                checked, place, "Workflow", "unknown-requirement", requirement, [id for id, _ in requires]
            )
        elif types and all(isinstance(type, ResourceType) for type in types):
            known = [id for type in types if isinstance(type, ResourceType) for id in type.actions]
            _warn_of_unknown(
                checked, place, f"type of {shorten(requirement)}", "unknown-action", action, known
            )

    def submission(self, checked: Checked, effect: Mapping[str, object]) -> None:
        if self._workflows and "state" in effect and not _from_fact(effect["state"]):
            known = [state for workflow in self._workflows for state in workflow.states]
            _warn_of_unknown(
                checked,
                next(_within(checked, "Then")),
                "Workflow",
                "unknown-state",
                str(effect["state"]),
                known,
            )

    def creation(self, checked: Checked, effect: Mapping[str, object]) -> None:
        place, name = next(_within(checked, "Then")), str(effect["workflow"])
        workflow = None if _from_fact(name) else self._find(name, "Workflow", place, checked)
        if not isinstance(workflow, Workflow):
            return
        input, assignees, resources = (effect.get(each, {}) for each in ("input", "assignees", "resources"))
        try:
            for slot, who in assignees.items() if isinstance(assignees, dict) else ():
                if slot not in workflow.slots or not _from_fact(who):
                    workflow.check_assignee(slot, "" if _from_fact(who) else read_assignee(who))
            for requirement in resources if isinstance(resources, dict) else ():
                workflow.check_requirement(requirement)
        except CtrlflowError as error:
            checked.report.refusal(place, error.code, error)
        if workflow.input is not None and (problem := _misfit_so_far(workflow.input, input)):
            message = f"The input does not fit {name}: {problem.rpartition('. It takes')[0]}"
            remedy = f"Give it {', '.join(workflow.input) or 'none'}."
            checked.report.error(place, "invalid-input", message, remedy)

    def _find(self, name: str, tag: str, place: Place, checked: Checked) -> object:
        if self._tags.get(name) == tag:
            return self._sound.get(name)
        if name in self._tags:
            message = f"{shorten(name)} is {a(self._tags[name])}"
            checked.report.error(place, "definition-not-found", message, f"Name {a(tag)}.")
        elif others := [each for each, found in self._tags.items() if found == tag]:
            remedy = suggest(name, others, "Correct the name, or have the Project adopt it.")
            checked.report.warning(
                place, "definition-not-found", f"No {tag} {shorten(name)} is in the given paths", remedy
            )
        return None


def _misfit_so_far(contract: Contract, input: object) -> str | None:
    """What is taken from the Fact is judged when that comes."""
    if not isinstance(input, dict):
        return None if _from_fact(input) else misfit(contract, {} if input is None else input)
    later = {key for key, value in input.items() if _from_fact(value) and key in contract}
    fixed = {key: field for key, field in contract.items() if key not in later}
    return misfit(fixed, {key: value for key, value in input.items() if key not in later})


def _warn_of_unknown(
    checked: Checked, place: Place, holder: str, code: str, name: str, known: list[str]
) -> None:
    if name not in known:
        remedy = suggest(name, set(known), "Correct it, unless the Project adopts another that has.")
        message = f"No {holder} in the given paths has the {code.removeprefix('unknown-')} {shorten(name)}"
        checked.report.warning(place, code, message, remedy)


def _within(checked: Checked, tag: str) -> Iterator[Element]:
    section = checked.root.children.get(tag) if checked.root else None
    return (each for each in (section.body if section else ()) if isinstance(each, Element))


def _from_fact(value: object) -> bool:
    return is_reference(value, ("fact",))
