"""Makes a pack of a DomainPack and what was checked with it."""

from ctrlflow.definitions.checking.workforce import DomainPack
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.loading import Loaded
from ctrlflow.definitions.workforce.packs import Pack


def build_pack(loaded: Loaded) -> Pack:
    declared = [each for each in loaded.definitions if isinstance(each, DomainPack)]
    if len(declared) != 1:
        example = '<DomainPack #acme.Releases apiVersion="depa.flows/v1" version="1.0.0">'
        message = f"The paths hold {len(declared)} DomainPacks. Give them one file such as {example}."
        raise CtrlflowError("invalid-pack", message)
    [pack] = declared
    wanted = list(dict.fromkeys(str(each.value) for each in pack.includes)) or list(loaded.given)
    for name in wanted:  # which grows by the flows that they name
        if name not in loaded.calls:
            message = (
                f"The flow {name} is called, and is not in the paths. A pack must be whole, so give its "
                "path too."
            )
            raise CtrlflowError("flow-not-found", message)
        wanted += [flow for flow in dict.fromkeys(loaded.calls[name]) if flow not in wanted]
    return Pack(
        pack.name,
        pack.version,
        sorted((each for each in loaded.adoptable if each.name in wanted), key=lambda each: each.name),
        sorted((each for each in loaded.automations if each.name in wanted), key=lambda each: each.name),
        sorted(
            (each for each in loaded.revisions if each.plan.flow in wanted), key=lambda each: each.plan.flow
        ),
    )
