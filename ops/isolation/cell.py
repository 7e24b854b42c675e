"""The subprocess: it calls the steps that it is sent, and shows that its event loop still turns."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack
from contextvars import ContextVar
from functools import partial
from typing import Any

import structlog

from ctrlflow.actors.run.catalog import Flow
from ctrlflow.actors.run.code import CodeCaller
from ctrlflow.actors.run.commands import Invoke
from ctrlflow.actors.run.runtime import Provisions
from ctrlflow.definitions.plan import Code
from ctrlflow.ops.isolation.desks import RemoteDesk, Requests, Response
from ctrlflow.ops.isolation.wire import receive, send
from ctrlflow.ops.outfitting import outfit_for
from ctrlflow.ports.runners.by_language import Runners

_HEARTBEAT_S = 0.25

_call_number = ContextVar[int]("call_number")


async def serve(connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    settings, sys.path[:] = await receive(reader)
    runner, requests = (
        Runners(settings.data, settings.limits, settings.ts_host),
        Requests(partial(send, writer)),
    )

    def open_desk(*_: object) -> Any:
        return RemoteDesk(requests, _call_number.get())

    # Nothing is closed: the process ends by being killed, or by losing its worker.
    outfit = outfit_for(settings, Provisions(), open_desk, runner, AsyncExitStack())
    caller = CodeCaller(runner, Provisions(), settings.limits, outfit)
    calls: dict[int, asyncio.Task[None]] = {}

    async def beat() -> None:
        while True:
            send(writer, None)
            await asyncio.sleep(_HEARTBEAT_S)

    async def call(number: int, command: Invoke, flow: Flow, code: Code) -> None:
        _call_number.set(number)
        send(writer, (number, await caller.call(command, flow, code)))

    def on_done(number: int, task: asyncio.Task[None]) -> None:
        del calls[number]
        if task.cancelled():
            send(writer, (number, "was stopped"))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(beat())
        while True:
            if isinstance(heard := await receive(reader), Response):
                requests.hear(heard)
                continue
            number, request = heard
            if request:
                calls[number] = tasks.create_task(call(number, *request))
                calls[number].add_done_callback(partial(on_done, number))
            elif number in calls:
                calls[number].cancel()


if __name__ == "__main__":
    # A service manager signals every process at once, and dying of that would look like guilt.
    signal.signal(signal.SIGTERM, lambda *_: None)
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    try:
        asyncio.run(serve(socket.socket(fileno=int(sys.argv[1]))))
    except* (EOFError, ConnectionError):
        os._exit(0)
