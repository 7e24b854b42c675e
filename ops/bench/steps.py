"""The functions of the benchmark's flows. They do next to nothing, so that the engine is what is measured."""

import asyncio
from typing import Any


async def add_one(runtime: Any, input: int, config: Any) -> int:
    return input + 1


def add_one_plainly(runtime: Any, input: int, config: Any) -> int:
    return input + 1


async def keep(runtime: Any, input: Any, config: Any) -> Any:
    return input


async def count_down(runtime: Any, input: int, config: Any) -> int:
    return input - 1


async def is_zero(runtime: Any, input: int, config: Any) -> bool:
    return input == 0


async def count_up_to(runtime: Any, input: int, config: Any) -> list[int]:
    return list(range(input))


async def pause(runtime: Any, input: Any, config: Any) -> Any:
    await asyncio.sleep(0.05)
    return input


async def fill(runtime: Any, input: int, config: Any) -> str:
    return "x" * input


def burn(rounds: int, times: int) -> None:
    for _ in range(times):
        sum(n * n for n in range(rounds))


async def compute(runtime: Any, input: int, config: Any) -> int:
    burn(input, 1)
    return input


async def assign(runtime: Any, input: str, config: Any) -> dict[str, str]:
    """By the number in the run's id: half go to 500 users, and half to 10 groups."""
    number = int(input.rpartition("-")[2])
    return {"owner": f"user:u{number % 1000}" if number % 2 else f"group:g{number % 20}"}


async def call_service(runtime: Any, input: list[Any], config: Any) -> Any:
    name, argument = input
    return await runtime.services[name](runtime, argument)
