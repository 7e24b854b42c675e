"""The operations that send a run a message, and those on the messages that could not be used."""

from typing import Any

import msgspec

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.messages import Body, Message
from ctrlflow.definitions.outside import check_id, read_body, read_outside
from ctrlflow.definitions.subjects import RUN_VERBS
from ctrlflow.ops.api import requests
from ctrlflow.ops.api.courier import VERDICT_S, Courier, post_alone, verdict
from ctrlflow.ops.api.glances import Glances, is_whole
from ctrlflow.ops.api.views import Run, view_of
from ctrlflow.ports.store import DeadLetter

_SHOWN_BODY_BYTES = 2000


class Sending:
    def __init__(self, around: Surroundings, courier: Courier, glances: Glances) -> None:
        self._around = around
        self._courier = courier
        self._glances = glances

    async def start(self, request: dict[str, Any]) -> Run:
        request.setdefault("run", self._around.ids.new())
        return await self._send("start", request)

    async def signal(self, request: dict[str, Any]) -> Run:
        return await self._send("signal", request)

    async def cancel(self, request: dict[str, Any]) -> Run:
        return await self._send("cancel", request)

    async def dead_letters(self, request: requests.Page) -> object:
        letters = await self._around.store.dead_letters(request.cursor, request.limit, _SHOWN_BODY_BYTES)
        shown = [
            {
                "id": letter.id,
                "at": timestamp(letter.at),
                "subject": letter.subject,
                "body": letter.body.decode(errors="replace"),
                "code": letter.code,
                "message": letter.reason,
            }
            for letter in letters
        ]
        return {"deadLetters": shown, "next": letters[-1].id if len(letters) == request.limit else None}

    async def resend(self, request: requests.ById) -> Run:
        if letter := await self._around.store.dead_letter(request.id):
            message = self._message(*self._revive(letter))
            attended = await self._courier.attend(message.to)
            if await post_alone(message, self._around, in_place_of=letter.id):
                return await self._outcome(
                    message, await verdict(message.id, self._around, VERDICT_S * attended)
                )
        raise CtrlflowError(
            "dead-letter-not-found",
            f"There is no dead letter {request.id!r}. `ctrlflow dead-letter list` shows them.",
        )

    async def _send(self, verb: str, request: dict[str, Any]) -> Run:
        run = request.pop("run", None)
        if not isinstance(run, str):
            raise CtrlflowError(
                "invalid-request", f'The {verb} request needs the run\'s id, as in {{"run": "order-1"}}.'
            )
        limits = self._around.limits
        message = self._message(check_id(run, limits), read_body(verb, request, limits))
        return await self._outcome(message, await self._courier.deliver(message))

    def _message(self, run: str, body: Body) -> Message:
        return Message(self._around.ids.new(), "run", run, self._around.clock.now(), body, run)

    async def _outcome(self, message: Message, taken: bool) -> Run:
        """Listing all the waits of a wide run would make answering them one by one quadratic."""
        stored = await self._glances.at(message.to) if taken else None
        return await view_of(stored, self._around.store, is_whole(stored)) if stored else Run(message.to)

    def _revive(self, letter: DeadLetter) -> tuple[str, Body]:
        subjects = self._around.subjects
        verb, run = subjects.read_outside(letter.subject)
        if verb in RUN_VERBS or not verb:
            return read_outside(letter.subject, letter.body, subjects, self._around.limits)[1:]
        try:
            return run, msgspec.json.decode(letter.body, type=Body)  # from one actor to another
        except ValueError as error:
            raise CtrlflowError(
                "invalid-message", f"The dead letter {letter.id} is no message: {error}."
            ) from None
