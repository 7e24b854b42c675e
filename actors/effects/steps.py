"""`effect://` steps: a capability's arguments, from a step's config and its input."""

from typing import Any

from ctrlflow.actors.run.inputs import filled
from ctrlflow.definitions.capabilities import FROM_INPUT
from ctrlflow.definitions.limits import Limits

# What the whole input stands for, unless it has a field of that name.
_WHOLE = {"create_entity": "fields", "ingest_to_collection": "document"}


def arguments_of(capability: str, input: Any, config: dict[str, Any], limits: Limits) -> dict[str, Any]:
    configured = filled(config, input, limits)
    fields, whole = input if isinstance(input, dict) else {}, _WHOLE.get(capability)
    taken = {name: fields[name] for name in FROM_INPUT[capability] if name in fields}
    if whole == "fields" and whole not in taken and whole not in config:
        # Its body is then not a field as well.
        taken["fields"] = (
            {name: v for name, v in fields.items() if name != "body" or "body" in config} if fields else input
        )
    elif whole:
        taken.setdefault(whole, input)
    return {**taken, **configured}
