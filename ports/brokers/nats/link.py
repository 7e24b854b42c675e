"""Keeps a connection open for ever, and the subscriptions on it."""

import asyncio
import dataclasses
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import structlog
from nats.aio.subscription import Subscription

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.broker import BrokerUnavailable, Unsubscribe
from ctrlflow.ports.brokers.access import NatsAccess
from ctrlflow.ports.brokers.nats.connection import Connection
from ctrlflow.ports.brokers.nats.dial import Address, read_addresses
from ctrlflow.ports.brokers.nats.wire import Handler
from ctrlflow.ports.brokers.refusals import check_pattern

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 0.5
log = structlog.get_logger()


@dataclasses.dataclass(eq=False)
class _Interest:
    subject: str
    queue: str
    handler: Handler


class Link:
    connection: Connection  # the latest, which may have been lost

    def __init__(self, urls: str, access: NatsAccess, inboxes: Sequence[str]) -> None:
        self._addresses = read_addresses(urls)
        self._access = access
        self._inboxes = inboxes
        self._interests: dict[_Interest, Subscription | None] = {}  # None: not on this connection
        self._changed = asyncio.Event()
        self._closed = False
        self.on_reconnect: Callable[[], None] = lambda: None

    async def open(self) -> None:
        await self._connect(self._addresses)
        self._keeper = asyncio.create_task(self._keep_open())

    @property
    def known_servers(self) -> int:
        """At least how many the cluster has, by the URL or by its own word."""
        return max(len(self._addresses), 1 + len(self.connection.wire.discovered_servers))

    async def ready(self, timeout: float) -> Connection:
        """An open connection, as soon as there is one."""
        if self.connection.is_open:
            return self.connection
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (self.connection.is_open or self._closed):
                    self._changed.clear()
                    await self._changed.wait()
        if self._closed:
            raise BrokerUnavailable("The broker was closed. Open a new one.")
        if not self.connection.is_open:
            raise BrokerUnavailable(
                f"The connection to NATS at {self.connection.address.url} is down, so nothing was sent. "
                "Try again once the server is back."
            )
        return self.connection

    async def subscribe(self, subject: str, queue: str, handler: Handler) -> Unsubscribe:
        check_pattern(subject)
        if self._closed:
            raise BrokerUnavailable("The broker was closed. Open a new one.")
        interest = _Interest(subject, queue, handler)

        async def unsubscribe() -> None:
            if subscription := self._interests.pop(interest, None):
                await self.connection.wire.stop_listening(subscription)

        self._interests[interest] = None
        connection = self.connection
        try:
            # If the connection is lost, the next one has the subscription.
            with suppress(BrokerUnavailable):
                if connection.is_open:
                    self._interests[interest] = await connection.wire.listen(subject, queue, handler)
                    if not await connection.is_subscribed(subject):
                        raise connection.not_permitted(f"subscribe to {subject[:100]}")
        except BaseException:
            await unsubscribe()
            raise
        return unsubscribe

    async def close(self) -> None:
        self._closed = True
        self._changed.set()
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
        await self.connection.close()

    async def _connect(self, addresses: Sequence[Address]) -> None:
        failures = []
        for address in addresses:
            connection = Connection(address)
            try:
                await connection.open(self._access, self._inboxes)
            except BrokerUnavailable as error:
                failures.append(error.message)
                continue
            self.connection = connection
            for interest in self._interests:
                self._interests[interest] = None
                if connection.is_open:
                    self._interests[interest] = await connection.wire.listen(
                        interest.subject, interest.queue, interest.handler
                    )
            self._changed.set()
            return
        raise BrokerUnavailable(" ".join(failures))

    async def _keep_open(self) -> None:
        while not self._closed:
            lost = self.connection
            await lost.until_lost()
            cause = str(lost.wire.last_error or "closed").removeprefix("nats: ")
            log.warning("lost the connection to NATS", server=lost.address.url, cause=cause)
            await self._reconnect(self._candidates(lost))
            self.on_reconnect()
            with suppress(BrokerUnavailable):
                await self.connection.until_read()  # until then, the server knows none of our subscriptions
                log.info("connected to NATS again", server=self.connection.address.url)

    def _candidates(self, lost: Connection) -> list[Address]:
        """The given servers and those that the cluster told of, with the one just lost at the end."""
        name = lost.address.tls_name or urlsplit(lost.address.url).hostname
        scheme = urlsplit(lost.address.url).scheme
        known = {address.url: address for address in self._addresses}
        for peer in lost.wire.discovered_servers:
            url = f"{scheme}://{peer.netloc}"
            known.setdefault(url, dataclasses.replace(lost.address, url=url, tls_name=name))
        known.pop(lost.address.url, None)
        return [*random.sample(list(known.values()), len(known)), lost.address]

    async def _reconnect(self, addresses: Sequence[Address]) -> None:
        pause, told = _FIRST_PAUSE_S, ""
        while not self._closed:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            try:
                return await self._connect(addresses)
            except CtrlflowError as error:
                if pause == _LONGEST_PAUSE_S and error.message != told:
                    told = error.message
                    log.warning("still trying to reach NATS", cause=told)
            pause = min(pause * 2, _LONGEST_PAUSE_S)
        return None
