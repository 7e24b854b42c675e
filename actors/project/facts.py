"""The lists that are made of Projects' Facts."""

from collections.abc import Sequence

from ctrlflow.definitions.facts import read_envelope
from ctrlflow.definitions.values import decode
from ctrlflow.ports.store import Entry

PROJECTS = "projects"  # under this one name
JOINED = "joined"  # under the member, by Project
# These are all listed under their Project, by name.
ROLES = "role"
ADOPTED = "adopted"
ADOPTED_PACKS = "adopted-pack"
RESOURCES = "resource"

_LISTS = {
    "adopted": ADOPTED,
    "dropped": ADOPTED,
    "capacity.set": ADOPTED,
    "pack.adopted": ADOPTED_PACKS,
    "resource.set": RESOURCES,
    "resource.removed": RESOURCES,
}


def project(event: bytes) -> Sequence[Entry]:
    fact = read_envelope(event)
    name, what, data = fact.subject, fact.type.removeprefix("ctrlflow.project."), decode(fact.data)
    if what == "created":
        return (Entry(PROJECTS, name, PROJECTS, name),)
    if what == "flow.set":
        return ()
    if what == "role.set":
        key, account = f"{name}\n{data['account']}", data["account"]
        return (
            Entry(ROLES, key, name if data["role"] else "", account),
            Entry(JOINED, key, account if data["role"] else "", name),
        )
    return (
        Entry(
            _LISTS[what],
            f"{name}\n{data['name']}",
            "" if what in ("resource.removed", "dropped") else name,
            data["name"],
        ),
    )
