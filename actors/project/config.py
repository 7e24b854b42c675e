"""How a Project is set up. It is one part of its actor, which a single read gives to anyone."""

from functools import lru_cache
from typing import TypeVar

import msgspec

from ctrlflow.definitions.contracts import check_fit
from ctrlflow.definitions.diagnostics import shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.projects import DEFAULT, Role
from ctrlflow.definitions.workforce.definitions import Agent, Definition, ResourceType, Workflow
from ctrlflow.definitions.workforce.messages import PackRef
from ctrlflow.definitions.workforce.resources import Resource
from ctrlflow.ports.store import Store

CONFIG = "config"  # its key, which comes before those of the other parts

D = TypeVar("D", Workflow, Agent, ResourceType)


class Config(msgspec.Struct, frozen=True, omit_defaults=True, tag="config"):
    name: str = DEFAULT
    open: bool = False  # everyone is its admin, as in the default Project until that has a member
    members: dict[str, Role] = {}
    definitions: dict[str, Definition] = {}
    packs: dict[str, PackRef] = {}
    resources: dict[str, Resource] = {}
    capacities: dict[str, int] = {}
    action_flows: dict[str, str] = {}  # their newest revisions

    def all(self, kind: type[D]) -> dict[str, D]:
        return {name: each for name, each in self.definitions.items() if isinstance(each, kind)}

    def find(self, kind: type[D], name: str) -> D:
        if isinstance(found := self.definitions.get(name), kind):
            return found
        remedy = suggest(name, self.all(kind), "Deploy it there, or adopt a pack that has it.")
        raise CtrlflowError(
            "definition-not-found",
            f"The Project {self.name} has no {kind.__name__} {shorten(name)}. {remedy}",
        )

    def check_person(self, assignee: str) -> None:
        if (name := assignee.removeprefix("user:")) in self.all(Agent):
            raise CtrlflowError("invalid-assignee", f"{name} is an Agent, and no person. Write agent:{name}.")

    def resource(self, name: str) -> Resource:
        if name not in self.resources:
            remedy = suggest(name, self.resources, "`ctrlflow resource list` shows them.")
            raise CtrlflowError("resource-not-found", f"There is no Resource {shorten(name)}. {remedy}")
        return self.resources[name]

    def capacity_of(self, agent: Agent) -> int | None:
        return self.capacities.get(agent.name, agent.capacity)

    def check_resource(self, name: str, resource: Resource) -> ResourceType:
        """Its type may have been adopted anew since it was set."""
        type = self.find(ResourceType, resource.type)
        check_fit(type.properties, resource.properties, "invalid-resource", f"The Resource {name}", type.name)
        if type.credential and resource.secret is None:
            problem = (
                "is a credential, and names no secret. Put the value in a file, and give its name with "
                "--secret"
            )
        elif resource.secret is not None and not type.credential:
            problem = f"names a secret, and {type.name} is no credential. Leave it out"
        elif strange := [each for each in resource.capabilities or () if each not in type.capabilities]:
            problem = (
                f"has the capability {shorten(strange[0])}, which {type.name} lacks. Use "
                f"{', '.join(type.capabilities) or 'none'}"
            )
        elif strange := [each for each in resource.links if each not in type.requires]:
            problem = (
                f"has a link {shorten(strange[0])}, which {type.name} does not require. Use "
                f"{', '.join(type.requires) or 'none'}"
            )
        else:
            return type
        raise CtrlflowError("invalid-resource", f"The Resource {name} {problem}.")


def unfounded(project: str) -> Config | None:
    """That of a Project whose actor has stored none."""
    return Config(open=True) if project == DEFAULT else None


def project_not_found(project: str) -> CtrlflowError:
    """Also for one that the caller may not know of."""
    message = f"There is no Project {shorten(project)!r}. `ctrlflow project list` shows them."
    return CtrlflowError("project-not-found", message)


async def read_config(project: str, store: Store) -> Config | None:
    stored = await store.part(("project", project), CONFIG)
    return unfounded(project) if stored is None else _decoded(stored)


@lru_cache(maxsize=16)
def _decoded(stored: bytes) -> Config:
    return msgspec.msgpack.decode(stored, type=Config)
