"""A Resource's declared events are typed Facts: each is about one Resource, and has the declared fields."""

from typing import Any

from ctrlflow.actors.project.config import Config, read_config
from ctrlflow.definitions.contracts import Contract, misfit
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.firings import NOT_OURS
from ctrlflow.definitions.workforce.definitions import ResourceType
from ctrlflow.ports.store import Store


class Events:
    def __init__(self, config: Config) -> None:
        self._resources = config.resources
        self._declared: dict[str, dict[str, Contract]] = {}  # by the Fact's type, and then the Resource's
        for type in config.all(ResourceType).values():
            for event, contract in type.events.items():
                self._declared.setdefault(event, {})[type.name] = contract

    def objection(self, fact: dict[str, Any]) -> tuple[str, str] | None:
        """The code and the reason for which no Automation of the Project fires on it."""
        if not (contracts := self._declared.get(fact["type"])):
            return None
        what, subject = f"{fact['type']} is an event of {', '.join(contracts)}", fact.get("subject")
        if subject is None:
            return (
                "invalid-event",
                f"{what}, and this has no subject. Publish it with the Resource's name as that.",
            )
        if not (resource := self._resources.get(subject)) or resource.type not in contracts:
            return NOT_OURS, f"{what}, and the Project has no such Resource named {shorten(subject)!r}."
        problem = misfit(contracts[resource.type], fact.get("data") or {}, closed=False)
        return ("invalid-event", f"{what}, and its data does not fit: {problem}") if problem else None


async def read_events(project: str, store: Store) -> Events:
    return Events(await read_config(project, store) or Config())
