"""What may be done to a task, in which status, and what comes of it."""

from typing import Literal, NamedTuple

Status = Literal["NotStarted", "Active", "Delegated", "Done", "Refused", "Forwarded", "Abandoned"]

HELD: tuple[Status, ...] = ("Active", "Delegated")
OPEN: tuple[Status, ...] = ("NotStarted", *HELD)


class Transition(NamedTuple):
    legal_in: tuple[Status, ...]
    to: Status | None  # with none, it stays as it is
    fact: str
    by: tuple[Literal["holder", "owner", "operator"], ...]
    names_account: bool = False


OPERATIONS = {
    "complete": Transition(HELD, "Done", "completed", ("holder",)),
    "refuse": Transition(HELD, "Refused", "refused", ("holder",)),
    "forward": Transition(HELD, "Forwarded", "forwarded", ("holder",)),
    "delegate": Transition(("Active",), "Delegated", "delegated", ("holder",), names_account=True),
    "reactivate": Transition(("Delegated",), "Active", "reactivated", ("holder", "owner", "operator")),
    "abandon": Transition(OPEN, "Abandoned", "abandoned", ("holder", "owner", "operator")),
    "reassign": Transition(OPEN, None, "reassigned", ("operator",), names_account=True),
}
DECISIONS = {name: each for name, each in OPERATIONS.items() if each.to and each.to not in OPEN}
FOR_HOLDERS = tuple(name for name, each in OPERATIONS.items() if "holder" in each.by)
OUTCOMES = {"Done": "approved", "Refused": "refused", "Forwarded": "forwarded", "Abandoned": "abandoned"}
