"""A step in a subprocess has its worker's Desk by asking for each thing over their connection."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ctrlflow.actors.effects.drafts import Desk
from ctrlflow.actors.effects.journal import claims_in, release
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

    async def answer(self, request: Request) -> Response:
        if request.method == "commit":
            self._claims.update(claims_in(*request.arguments))
        try:
            return Response(request.ticket, await getattr(self._desk, request.method)(*request.arguments))
        except Fault as fault:
            return Response(request.ticket, None, (fault.code, fault.message))
        except Exception as error:
            return Response(request.ticket, None, ("internal-error", f"The worker failed with {error!r}."))

    async def close(self) -> None:
        for site, holder in self._claims:
            await release(self._desk, site, holder)
