"""What is stored of a channel: its deliveries that are not over."""

from typing import Literal

import msgspec

from ctrlflow.definitions.messages import Deliver, Origin

STATUSES = ("queued", "sending", "delivered", "failed", "unknown", "skipped")


class Header(msgspec.Struct, omit_defaults=True):
    numbered: int = 0
    look_again_at: int | None = None  # while its host lacks the channel, for a later one that has it


class Delivery(msgspec.Struct, omit_defaults=True):
    number: int
    parcel: Deliver
    origin: Origin
    status: Literal["queued", "sending", "failed", "unknown"] = "queued"
    attempts: int = 0
    tries_left: int = 0  # before an operator is needed
    not_before: int | None = None

    @property
    def key(self) -> str:
        return f"delivery/{self.number}"
