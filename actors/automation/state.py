"""What is stored of a binding. Its firings are Facts and dedupe keys, so that it stays small."""

import msgspec

from ctrlflow.definitions.messages import Firing


class Header(msgspec.Struct, omit_defaults=True):
    revision: str | None = None  # none while it is not deployed
    paused: bool = False
    missed: int = 0  # Facts that came in a pause, and have not been tried again
    last_fired_at: int | None = None
    chains: dict[str, int] = {}  # how often it has fired deep in each of the latest chains, the latest last
    # For a schedule
    times: str | None = None
    next_tick: int | None = None
    resumed_at: int = 0
    owed_until: int = 0  # ticks up to then are being made up for
    running: tuple[str, Firing] | None = None  # the run that the next tick must not overlap
