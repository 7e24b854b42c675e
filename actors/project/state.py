"""What is stored of a Project: its set-up, a ticket for each Issue that waits or runs, and who needs whom."""

import msgspec

from ctrlflow.actors.project.config import Config
from ctrlflow.definitions.messages import Origin
from ctrlflow.definitions.workforce.messages import Apply


class Header(msgspec.Struct, omit_defaults=True):
    issues: int = 0  # that it has opened
    numbered: int = 0
    tickets: int = 0
    needs: int = 0  # how many of its parts are those
    reviewing: bool = False  # its set-up has changed, and not every ticket has been looked at since


class Ticket(msgspec.Struct, omit_defaults=True, tag="ticket"):
    number: int
    apply: Apply
    origin: Origin
    told: str = ""  # the hash of what its Issue last heard: why it waits, or its Resources
    agent: str | None = None  # whose capacity it waits for, or holds
    running: bool = False

    @property
    def key(self) -> str:
        return ticket_key(self.apply.issue, self.apply.ticket)


class Needs(msgspec.Struct, tag="needs"):
    issue: str
    on: list[str]

    @property
    def key(self) -> str:
        return f"needs/{self.issue}"


Part = Config | Ticket | Needs


def ticket_key(issue: str, ticket: int) -> str:
    return f"ticket/{issue}/{ticket}"
