"""What each command makes of a Project's set-up, and the Facts that tell of it."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from ctrlflow.actors.project.config import Config
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.workforce.definitions import Agent, Definition, flows_of_actions
from ctrlflow.definitions.workforce.messages import Adopt, Drop, SetCapacity, SetResource, SetRole

Change = SetRole | Adopt | Drop | SetResource | SetCapacity
Told = list[tuple[str, dict[str, object]]]

T = TypeVar("T")


def changed(config: Config, change: Change) -> tuple[Config, Told]:
    """It tells of nothing if all is as it was."""
    if isinstance(change, SetRole):
        return _with_role(config, change)
    if isinstance(change, Adopt):
        return _with_adopted(config, change)
    if isinstance(change, Drop):
        if change.definition not in config.definitions:
            remedy = suggest(change.definition, config.definitions, "`ctrlflow project show` lists them.")
            raise CtrlflowError(
                "definition-not-found",
                f"The Project has no definition {shorten(change.definition)}. {remedy}",
            )
        return _without(config, [change.definition])
    if isinstance(change, SetResource):
        return _with_resource(config, change)
    agent = config.find(Agent, change.agent)
    after = replace(config, capacities=_with(config.capacities, agent.name, change.capacity))
    return after, [("capacity.set", _definition(after, agent))] * (after != config)


def _with_role(config: Config, change: SetRole) -> tuple[Config, Told]:
    if change.role is None and change.account not in config.members:
        message = (
            f"{change.account} has no role of their own here. `ctrlflow project show` lists those who have."
        )
        raise CtrlflowError("member-not-found", message)
    after = replace(config, open=False, members=_with(config.members, change.account, change.role))
    if change.by and "admin" not in after.members.values():
        message = "That would leave the Project with no admin. Give someone that role first."
        raise CtrlflowError("last-admin", message)
    return after, [("role.set", {"account": change.account, "role": change.role})] * (after != config)


def _with_adopted(config: Config, adopt: Adopt) -> tuple[Config, Told]:
    new = {each.name: each for each in adopt.definitions if config.definitions.get(each.name) != each}
    after = replace(config, definitions=config.definitions | new)
    told: Told = [("adopted", _definition(after, each)) for each in new.values()]
    if (pack := adopt.pack) and config.packs.get(pack.name) != pack:
        after = replace(after, packs=config.packs | {pack.name: pack})
        told.append(("pack.adopted", {"name": pack.name, "version": pack.version, "sha256": pack.sha256}))
        kept = {name for each in after.packs.values() for name in each.definitions}
        before = config.packs.get(pack.name, pack).definitions
        after, dropped = _without(
            after, [name for name in before if name not in kept and name in after.definitions]
        )
        told += dropped
    known = config.action_flows | adopt.flows
    flows = {name: known[name] for name in flows_of_actions(after.definitions.values()) if name in known}
    told += [
        ("flow.set", {"name": name, "revision": id})
        for name, id in flows.items()
        if id != config.action_flows.get(name)
    ]
    return replace(after, action_flows=flows), told


def _without(config: Config, names: list[str]) -> tuple[Config, Told]:
    definitions = {name: each for name, each in config.definitions.items() if name not in names}
    capacities = {name: each for name, each in config.capacities.items() if name not in names}
    told: Told = [("dropped", {"kind": config.definitions[name].kind, "name": name}) for name in names]
    return replace(config, definitions=definitions, capacities=capacities), told


def _with_resource(config: Config, change: SetResource) -> tuple[Config, Told]:
    name, resource = change.name, change.resource
    after = replace(config, resources=_with(config.resources, name, resource))
    if resource is None:
        config.resource(name)
        return after, [("resource.removed", {"name": name})]
    config.check_resource(name, resource)
    data = {"name": name, **{field: getattr(resource, field) for field in resource.__struct_fields__}}
    return after, [("resource.set", data)] * (repr(resource) != repr(config.resources.get(name)))  # 1 == True


def _definition(config: Config, definition: Definition) -> dict[str, object]:
    return {
        "kind": definition.kind,
        "name": definition.name,
        "version": definition.version,
        "revision": definition.content_hash(),
        "capacity": config.capacity_of(definition) if isinstance(definition, Agent) else None,
    }


def _with(mapping: Mapping[str, T], key: str, value: T | None) -> dict[str, T]:
    return {name: each for name, each in {**mapping, key: value}.items() if each is not None}
