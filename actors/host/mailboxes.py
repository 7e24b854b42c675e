"""Listens on the mailbox subjects of the partitions that a worker holds."""

import asyncio
from collections.abc import Callable, Set

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.ports.broker import Unsubscribe
from ctrlflow.ports.store import INGRESS


class Mailboxes:
    """A task of its own, since a silent broker makes each subscription wait, and the lease must not."""

    def __init__(self, held: Set[int], on_mail: Callable[..., None], around: Surroundings) -> None:
        self._held = held
        self._on_mail = on_mail
        self._around = around
        self._subscriptions: dict[int, Unsubscribe] = {}
        self.changed = asyncio.Event()

    async def run(self) -> None:
        broker, subjects = self._around.broker, self._around.subjects
        while True:
            await self.changed.wait()
            self.changed.clear()
            for partition in sorted(self._subscriptions.keys() - self._held):
                await self._subscriptions.pop(partition)()
            for partition in sorted(self._held - self._subscriptions.keys() - {INGRESS}):
                subject = subjects.mailboxes(partition)
                self._subscriptions[partition] = await broker.subscribe(subject, self._on_mail)
            self._on_mail()  # for what came before anyone listened

    async def close(self) -> None:
        while self._subscriptions:
            await self._subscriptions.popitem()[1]()
