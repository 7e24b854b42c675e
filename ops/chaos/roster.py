"""Watches which workers hold a lease, and enters in the ledger when one was deposed."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import nats
from nats.aio.client import Client as Connection

from ctrlflow.ops.chaos.ledger import Ledger, Ousted
from ctrlflow.ops.lab.workers import WorkerProcess

_EVERY_S = 0.1
_ANSWER_S = 1.0


class Roster:
    def __init__(self, workers: Mapping[str, WorkerProcess], ledger: Ledger) -> None:
        self._workers = workers
        self._ledger = ledger
        self._terms: dict[str, tuple[str, float]] = {}  # by worker: its term, and when that was last seen
        self._deposed: dict[str, float] = {}  # by worker: when its lost term was last seen
        self.asked_at = 0.0
        self.members: dict[str, dict[str, Any]] = {}

    async def watch(self, connection: Connection) -> None:
        try:
            while True:
                asked_at = time.monotonic()
                with suppress(nats.errors.Error, OSError):
                    reply = await connection.request("ctrlflow.api.workers", b"", _ANSWER_S)
                    if (members := msgspec.json.decode(reply.data).get("workers")) is not None:
                        self.note(members, asked_at, time.monotonic())
                await asyncio.sleep(_EVERY_S)
        finally:
            for name, after in self._deposed.items():
                self._ledger.write(Ousted(name, after))

    def note(self, members: list[dict[str, Any]], asked_at: float, answered_at: float) -> None:
        by_pid = {member["pid"]: member for member in members}
        self.asked_at = asked_at
        self.members = {name: by_pid[each.pid] for name, each in self._workers.items() if each.pid in by_pid}
        for name, (term, seen_at) in list(self._terms.items()):
            if name not in self.members or self.members[name]["id"] != term:
                del self._terms[name]
                if name in self._workers and not self._workers[name].told_to_end:
                    self._deposed[name] = seen_at
        for name, member in self.members.items():
            self._terms[name] = member["id"], asked_at
            if name in self._deposed:
                self._ledger.write(Ousted(name, self._deposed.pop(name), answered_at))

    def all_at_work(self, since: float) -> bool:
        working = [
            name for name, each in self.members.items() if each["state"] == "live" and each["partitions"]
        ]
        return self.asked_at > since and len(working) == len(self._workers)

    def ingress_reader(self) -> str | None:
        return next((name for name, member in self.members.items() if member["readsIngress"]), None)
