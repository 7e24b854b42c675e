"""What is stored of a limit."""

import msgspec

from ctrlflow.definitions.messages import Caller, SetLimit


class Header(msgspec.Struct, omit_defaults=True):
    setting: SetLimit | None = None
    in_use: int = 0  # this and the next are for those who read no parts
    queued: int = 0
    numbered: int = 0  # how many tickets and tallies it has made
    wake_at: int | None = None  # when the next grant can be made, if that is a matter of time
    paced_until: float = 0.0  # when the next grant is due, if grants are evenly spaced


class Ticket(msgspec.Struct, tag=True, array_like=True, gc=False):
    """A step that queues for a slot, or holds one."""

    number: int
    caller: Caller
    family: str
    again: bool
    granted: bool = False

    @property
    def key(self) -> str:
        return f"ticket/{self.number}"


class Tally(msgspec.Struct, tag=True, array_like=True, gc=False):
    """The grants of one millisecond."""

    number: int
    at: int
    grants: int

    @property
    def key(self) -> str:
        return f"tally/{self.number}"


Part = Ticket | Tally
