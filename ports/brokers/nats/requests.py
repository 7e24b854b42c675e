"""Request and reply, in chunks when a body is larger than one message.

A body that fits is one plain message, so any NATS client will do. Ours adds the header Ctrlflow-Size, the
length of the whole body. While a side has had less than that, it answers each chunk with an empty message,
whose reply subject takes the next. So all chunks go to the one worker, in order, and one at a time.
"""

import asyncio
from contextlib import suppress

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers import refusals
from ctrlflow.ports.brokers.nats.connection import NO_RESPONDERS, Connection
from ctrlflow.ports.brokers.nats.link import Link
from ctrlflow.ports.brokers.nats.wire import Message
from ctrlflow.ports.brokers.serving import Serving

_SIZE = "Ctrlflow-Size"
CHUNK_TIMEOUT_S = 15.0


async def request(link: Link, limits: Limits, subject: str, data: bytes, timeout: float) -> bytes:
    if len(data) > refusals.max_body(limits):
        raise refusals.body_too_large("request", len(data), limits)
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout
    connection = await link.ready(timeout)
    step = connection.max_payload
    reply = await connection.ask(subject, data[:step], deadline - loop.time(), {_SIZE: str(len(data))})
    if reply.status == NO_RESPONDERS:
        raise refusals.no_server(subject)
    for at in range(step, len(data), step):
        if reply.data or not reply.reply:
            break  # refused before the end
        reply = await _next(connection, reply, data[at : at + step], deadline - loop.time())
    size = _announced_size(reply)
    if size is None or size == len(reply.data):
        return reply.data
    if size > refusals.max_body(limits):
        raise refusals.body_too_large("reply", size, limits)
    return (await _gather(connection, reply, size, deadline)).data


class Responder:
    def __init__(self, link: Link, serving: Serving) -> None:
        self._link = link
        self._serving = serving
        self._refusing: set[asyncio.Task[None]] = set()

    def on_request(self, first: Message) -> None:
        announced = _announced_size(first)
        size = max(announced or 0, len(first.data))
        if refusal := self._serving.refusal(size):
            task = asyncio.create_task(self._refuse(first.reply, refusal))
            self._refusing.add(task)
            task.add_done_callback(self._refusing.discard)
        else:
            self._serving.start(size, self._respond(first, size, takes_chunks=announced is not None))

    async def _refuse(self, to: str, refusal: bytes) -> None:
        with suppress(CtrlflowError):
            await self._link.connection.tell(to, refusal)

    async def _respond(self, message: Message, size: int, *, takes_chunks: bool) -> None:
        # A client that has gone, or gave no usable reply subject, cannot be told anything.
        with suppress(CtrlflowError):
            if size > len(message.data):
                message = await _gather(self._link.connection, message, size, deadline=None)
            body = await self._serving.answer(message.subject, message.data)
            connection = await self._link.ready(CHUNK_TIMEOUT_S)
            if len(body) <= connection.max_payload:
                await connection.tell(message.reply, body)
            elif takes_chunks:
                with self._serving.holding(body):
                    await _send_chunks(connection, message, body)
            else:
                error = CtrlflowError(
                    "value-too-large",
                    f"The reply is {len(body):,} bytes, and one message takes {connection.max_payload:,}. "
                    "The request was acted on. Ask for less, or use ctrlflow's client, which takes chunks.",
                )
                await connection.tell(message.reply, refusals.as_reply(error))


async def _send_chunks(connection: Connection, message: Message, body: bytes) -> None:
    step = connection.max_payload
    message = await connection.ask(message.reply, body[:step], CHUNK_TIMEOUT_S, {_SIZE: str(len(body))})
    *middle, last = range(step, len(body), step)
    for at in middle:
        message = await _next(connection, message, body[at : at + step], CHUNK_TIMEOUT_S)
    await connection.tell(message.reply, body[last:])


async def _gather(connection: Connection, first: Message, size: int, deadline: float | None) -> Message:
    """The whole body that `first` begins, with the reply subject of its last chunk."""
    loop = asyncio.get_running_loop()
    chunks, missing, latest = [first.data], size - len(first.data), first
    while missing > 0:
        timeout = CHUNK_TIMEOUT_S if deadline is None else deadline - loop.time()
        latest = await _next(connection, latest, b"", timeout)
        if not 0 < len(latest.data) <= missing:
            raise _broken_off()
        chunks.append(latest.data)
        missing -= len(latest.data)
    return first._replace(reply=latest.reply, data=b"".join(chunks))


async def _next(connection: Connection, latest: Message, data: bytes, timeout: float) -> Message:
    if latest.reply:
        answer = await connection.ask(latest.reply, data, timeout)
        if answer.status is None:
            return answer
    raise _broken_off()


def _broken_off() -> BrokerUnavailable:
    return BrokerUnavailable(
        "The worker went away part of the way through a large request or reply. "
        "It may or may not have acted on the request: try again."
    )


def _announced_size(message: Message) -> int | None:
    text = message.header(_SIZE)
    return int(text) if text and text.isdecimal() and len(text) < 20 else None
