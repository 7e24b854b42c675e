"""A revision: one flow, frozen with every file that it needs."""

import hashlib

import msgspec

from ctrlflow.definitions.plan import Plan


class Revision(msgspec.Struct, frozen=True):
    """`files` is laid out as the workspace is, with POSIX paths; `entry` and `bundle` are paths within it."""

    plan: Plan
    entry: str  # the XNL file that holds the root
    bundle: str  # the bundle's folder; empty if it is the workspace itself
    files: dict[str, bytes]

    def content_hash(self) -> str:
        """The revision's name."""
        return hashlib.sha256(msgspec.msgpack.encode([self.entry, sorted(self.files.items())])).hexdigest()[
            :32
        ]
