"""A Resource as its Project keeps it, as an attempt has it, and as a run's code sees it."""

from typing import Any

from ctrlflow.definitions.plan import Node
from ctrlflow.definitions.workforce.definitions import Action


class Resource(Node, frozen=True):
    type: str
    properties: dict[str, Any] = {}
    secret: str | None = None  # its name among the host's
    capabilities: tuple[str, ...] | None = None  # with none, all that its type has
    links: dict[str, str] = {}  # the Resources that meet its type's requirements


class Bound(Node, frozen=True, tag_field="is", tag="bound"):
    """A Resource that is fit for use."""

    name: str
    type: str
    properties: dict[str, Any] = {}
    secret: str | None = None
    actions: dict[str, Action] = {}  # those that it has the capability for
    links: "dict[str, Bound]" = {}

    def bare(self) -> "Bound":
        """Without what only its actions may have."""
        return Bound(self.name, self.type, self.properties, self.secret)


class Brief(Node, frozen=True):
    """What a run knows of the Issue that it works for."""

    issue: str
    attempt: int
    resources: dict[str, Bound] = {}  # by requirement
    acting: bool = False  # it is a Resource's action
