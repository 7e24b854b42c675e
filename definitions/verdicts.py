"""What `decide` tells `act`."""

from typing import Any, Literal

import msgspec


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """`Verdict("new")`, `Verdict("duplicate", of=what)` or `Verdict("token", of=token)`.

    The history shows the `reason`. `act` gets it with a `key`, which is the same if that act is repeated.
    """

    kind: Literal["new", "duplicate", "token"]
    of: Any = None
    reason: str | None = None
    key: str | None = None
