"""A step in a subprocess has its worker's Desk by asking for each thing over their connection."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ctrlflow.actors.effects.drafts import Desk, Writes
from ctrlflow.actors.effects.journal import holders_in, release
from ctrlflow.definitions.faults import Fault


class Request(NamedTuple):
    call: int
    ticket: int
    method: str
    arguments: tuple[Any, ...]


class Response(NamedTuple):
    ticket: int
    result: Any = None
    fault: tuple[str, str] | None = None


class Requests:
    """In the subprocess."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._tickets = count()
        self._waiting: dict[int, asyncio.Future[Response]] = {}

    def hear(self, response: Response) -> None:
        if (waiter := self._waiting.get(response.ticket)) and not waiter.done():
            waiter.set_result(response)

    async def ask(self, call: int, method: str, *arguments: object) -> Any:
        ticket = next(self._tickets)
        self._waiting[ticket] = asyncio.get_running_loop().create_future()
        try:
            self._send(Request(call, ticket, method, arguments))
            response = await self._waiting[ticket]
        finally:
            del self._waiting[ticket]
        if response.fault:
            raise Fault(*response.fault)
        return response.result


class RemoteDesk:
    def __init__(self, requests: Requests, call: int) -> None:
        self._ask = partial(requests.ask, call)

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        return partial(self._ask, method)


class Attendant:
    """In the worker, for one call. The subprocess may die in its turn at a site, and the worker live on."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._claims: set[tuple[str, tuple[int, str]]] = set()
        self._held: set[str] = set()
        self.out_of_turn = asyncio.Event()
        self.out_of_turn.set()

    async def answer(self, request: Request) -> Response:
        method = self._commit if request.method == "commit" else getattr(self._desk, request.method)
        try:
            return Response(request.ticket, await method(*request.arguments))
        except Fault as fault:
            return Response(request.ticket, None, (fault.code, fault.message))
        except Exception as error:
            return Response(request.ticket, None, ("internal-error", f"The worker failed with {error!r}."))

    async def close(self) -> None:
        for site, holder in self._claims:
            await release(self._desk, site, holder)

    async def _commit(self, writes: Writes) -> bool:
        holders, committed = holders_in(writes), False
        self._claims.update((site, holder) for site, holder in holders.items() if holder)
        claimed = {site for site, holder in holders.items() if holder} - self._held
        self._hold(self._held | claimed)
        try:
            committed = await self._desk.commit(writes)
        finally:
            ended = {site for site, holder in holders.items() if not holder}
            self._hold(self._held - (ended if committed else claimed))
        return committed

    def _hold(self, sites: set[str]) -> None:
        self._held = sites
        self.out_of_turn.clear() if sites else self.out_of_turn.set()
