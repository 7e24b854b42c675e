"""What each command makes of a Project's set-up, and the Facts that tell of it."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from ctrlflow.actors.project.config import Config
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.workforce.definitions import Agent, Definition
from ctrlflow.definitions.workforce.messages import Adopt, SetCapacity, SetResource, SetRole

Change = SetRole | Adopt | SetResource | SetCapacity
Told = list[tuple[str, dict[str, object]]]

T = TypeVar("T")


def changed(config: Config, change: Change) -> tuple[Config, Told]:
    """It tells of nothing if all is as it was."""
    if isinstance(change, SetRole):
        return _with_role(config, change)
    if isinstance(change, Adopt):
        return _with_adopted(config, change)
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
    return after, told


def _with_resource(config: Config, change: SetResource) -> tuple[Config, Told]:
    name, resource = change.name, change.resource
    after = replace(config, resources=_with(config.resources, name, resource))
    if resource is None:
        if name not in config.resources:
            remedy = suggest(name, config.resources, "`ctrlflow resource list` shows them.")
            raise CtrlflowError("resource-not-found", f"There is no Resource {shorten(name)}. {remedy}")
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
