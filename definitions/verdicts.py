"""What `decide` tells `act`."""

from typing import Any, Literal

import msgspec


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """`Verdict("new")`, `Verdict("duplicate", of=what)` or `Verdict("token", of=token)`.

    The history shows the `reason`. `act` gets an `idempotency_key` too, the same if that act is repeated.
    """

    kind: Literal["new", "duplicate", "token"]
    of: Any = None
    reason: str | None = None
    idempotency_key: str | None = None
