"""Each execution enters itself in the ledger under a new nonce, and adds that to the trail it passes on."""

import asyncio
import os
import random
import secrets
import time
from pathlib import Path
from typing import Any

from ctrlflow import Fault, Runtime
from ctrlflow.ops.chaos.ledger import FOLDER_VARIABLE, WORKER_VARIABLE, Executed, Ledger
from ctrlflow.ops.chaos.workload import CONCLUDED, SIGNALS, is_declined_once

Order = dict[str, Any]

_LONGEST_S = 0.1  # long enough for a fault to catch steps under way


def _enter(step: str, runtime: Runtime, order: Order) -> Order:
    nonce, worker = secrets.token_hex(6), os.environ[WORKER_VARIABLE]
    entry = Executed(
        order["id"], step, nonce, worker, time.monotonic(), runtime.idempotency_key, order["trail"]
    )
    Ledger(Path(os.environ[FOLDER_VARIABLE])).write(entry)
    return {**order, "trail": {**order["trail"], step: nonce}}


async def step(runtime: Runtime, order: Order, config: object) -> Order:
    order = _enter(runtime.path.rpartition("/")[2], runtime, order)
    await asyncio.sleep(random.uniform(0, _LONGEST_S))
    return order


async def toss(runtime: Runtime, order: Order, config: object) -> bool:
    """By chance, so that a decision made twice shows."""
    _enter("toss", runtime, order)
    return random.random() < 0.5


async def charge(runtime: Runtime, order: Order, config: object) -> Order:
    if runtime.attempt == 1 and is_declined_once(order["id"]):
        _enter("declined", runtime, order)
        raise Fault("declined", "The workload declines this card once")
    return await step(runtime, order, config)


def pack(runtime: Runtime, order: Order, config: object) -> Order:
    """A plain function, so that it runs on a thread."""
    order = _enter("pack", runtime, order)
    time.sleep(random.uniform(0, _LONGEST_S))
    return order


async def approvers(runtime: Runtime, order: Order, config: object) -> list[int]:
    return list(range(SIGNALS))


async def close(runtime: Runtime, lanes: dict[str, Any], config: object) -> Order:
    paid, shipped = lanes["payment"], lanes["shipping"]
    order = {"id": paid["id"], "trail": paid["trail"] | shipped["trail"], "approvals": lanes["approvals"]}
    return await step(runtime, order, config)


async def note(runtime: Runtime, task: dict[str, Any], config: object) -> Order:
    review = task["payload"]
    heard = [task["outcome"], *(decision["operator"] for decision in task["decisions"])]
    return await step(runtime, {**review, "heard": {**review["heard"], task["taskId"]: heard}}, config)


async def conclude(runtime: Runtime, review: Order, config: object) -> Order:
    """It emits before it pauses, so that a fault can cut off an execution that has emitted."""
    review = _enter("conclude", runtime, review)
    runtime.emit(CONCLUDED, review)
    await asyncio.sleep(random.uniform(0, _LONGEST_S))
    return review
