"""Finds out that the ingress has been read up to now, by sending a marker through it."""

import asyncio

import msgspec

from ctrlflow.actors.host.outage import TermEnded
from ctrlflow.actors.host.receipts import Receipts
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import encode

_RESEND_S = 1.0


class Marker(msgspec.Struct, frozen=True):
    id: str
    receipt_to: str


class Markers:
    def __init__(self, receipts: Receipts, around: Surroundings) -> None:
        self._receipts = receipts
        self._around = around
        self._waiters: list[asyncio.Future[CtrlflowError | None]] = []
        self._wanted = asyncio.Event()
        self._ended = False

    async def catch_up(self) -> None:
        """Return once all that the broker took before this call is committed to its mailbox."""
        if self._ended:
            raise TermEnded
        self._waiters.append(asyncio.get_running_loop().create_future())
        self._wanted.set()
        if error := await self._waiters[-1]:
            raise CtrlflowError(error.code, error.message)

    async def run(self) -> None:
        try:
            while True:
                await self._wanted.wait()
                self._wanted.clear()
                asked = len(self._waiters)  # one marker serves all who asked before it
                try:
                    await self._round_trip()
                except CtrlflowError as error:
                    self._answer(asked, error)
                else:
                    self._answer(asked, None)
        finally:
            self._ended = True
            self._answer(len(self._waiters), TermEnded())

    def _answer(self, asked: int, failure: CtrlflowError | None) -> None:
        for waiter in self._waiters[:asked]:
            if not waiter.done():
                waiter.set_result(failure)
        del self._waiters[:asked]

    async def _round_trip(self) -> None:
        marker = Marker(self._around.ids.new(), self._receipts.subject)
        with self._receipts.expect(marker.id) as receipt:
            while not receipt.done():
                await self._around.broker.submit(self._around.subjects.marker, encode(marker))
                if not receipt.done():
                    await asyncio.wait([receipt], timeout=_RESEND_S)
