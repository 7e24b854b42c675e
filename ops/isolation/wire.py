"""What a worker and its subprocess say to each other: pickles, each after its length."""

import asyncio
import pickle
from typing import Any

from ctrlflow.ports.clock import Millis, SystemClock


def skewed_now(ahead_ms: int) -> Millis:
    """The engine's clock as a subprocess can follow it: by how far it was from the system's."""
    return SystemClock().now() + ahead_ms


def send(writer: asyncio.StreamWriter, message: object) -> None:
    data = pickle.dumps(message)
    if not writer.is_closing():
        writer.write(len(data).to_bytes(8) + data)


async def receive(reader: asyncio.StreamReader) -> Any:
    """Raises EOFError or ConnectionError once the other side is gone."""
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(8))))
