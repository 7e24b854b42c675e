"""When a schedule ticks."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim

from ctrlflow.definitions.facts import moment
from ctrlflow.definitions.plan import Node


class Schedule(Node, frozen=True):
    cron: str | None = None
    timezone: str = "UTC"
    every_ms: int | None = None  # in place of `cron`
    catch_up: Literal["latest", "all", "skip"] = "latest"
    overlap: Literal["allow", "skip"] = "allow"

    @property
    def times(self) -> str:
        """The same for schedules that tick together. It is stored."""
        return f"{self.cron} {self.timezone}" if self.cron else str(self.every_ms)

    def local(self, at: int) -> datetime:
        return moment(at).astimezone(ZoneInfo(self.timezone))

    def after(self, at: int) -> int | None:
        """The first tick that is later. A period is counted from `at`. None if there will be none."""
        if self.every_ms:
            return at + self.every_ms
        # In an hour that is repeated, a daily job's first pass may be behind us.
        return next((tick for tick in self._ticks(at, reverse=False) if tick > at), None)

    def latest(self, tick: int, now: int) -> int:
        """The last one from this tick up to now."""
        if self.every_ms:
            return now - (now - tick) % self.every_ms
        earlier = next((past for past in self._ticks(now, reverse=True) if past < now), tick)
        # Going back can pass over one that daylight saving has moved.
        tick = max(tick, earlier)
        while (following := self.after(tick)) is not None and following <= now:
            tick = following
        return tick

    def _ticks(self, at: int, reverse: bool) -> Iterator[int]:
        assert self.cron
        return (round(tick.timestamp()) * 1000 for tick in CronSim(self.cron, self.local(at), reverse))
