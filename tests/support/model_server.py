"""An HTTP server on loopback that answers chat completions as a test tells it to."""

import asyncio
import json
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ctrlflow import Engine

KEY = "sk-test/0123456789abcdefghijklmnopqrstuvwxyz"


class Heard(NamedTuple):
    path: str
    headers: dict[str, str]
    body: Any

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


def reply(body, status=200, headers=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Status\r\nConnection: close\r\n{lines}\r\n".encode() + data


def says(content, finish_reason="stop", **more):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 11, "completion_tokens": 3}
    return reply({"model": "tiny-1", "choices": [choice], "usage": usage} | more)


async def silence(reader, writer):
    await reader.read()


async def trickle(reader, writer):
    """A byte every few milliseconds, until the client hangs up."""
    writer.write(reply(b"", headers={"Content-Length": 10**9}))
    while not reader.at_eof():
        writer.write(b" ")
        with suppress(TimeoutError):
            await asyncio.wait_for(reader.read(), 0.005)


class ModelServer:
    """Gives the `script` in order, then `otherwise(heard)`. Each is bytes, or is given the connection."""

    def __init__(self):
        self.script = []
        self.otherwise = lambda heard: says(f"Re: {heard.prompt}")
        self.heard = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            self.heard.append(heard := Heard(first.split()[1], headers, json.loads(body or b"null")))
            answer = self.script.pop(0) if self.script else self.otherwise(heard)
            if isinstance(answer, bytes):
                writer.write(answer)
            else:
                await answer(reader, writer)
        writer.close()


def equip(world, monkeypatch, url=None, **options):
    """From its next boot, the world's Engine has roots, these options, and the model at `url` or none."""
    usual = {
        "ai_global_root": world.folder / "global",
        "ai_workspace_root": world.folder / "workspace",
        "ai_url": url or "",
        "ai_model": "tiny" if url else "",
        "ai_api_key": KEY,
    }
    monkeypatch.setattr("tests.support.world.Engine", partial(Engine, **usual | options))
