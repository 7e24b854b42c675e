"""Finds the step that kills its worker, where the suspects cannot leave the worker's process."""

import asyncio
from contextlib import suppress
from functools import partial

from ctrlflow.actors.host.outage import patiently
from ctrlflow.actors.run.catalog import Flow
from ctrlflow.actors.run.code import Caller
from ctrlflow.actors.run.commands import Invoke, Outcome
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.plan import Code
from ctrlflow.ports.store import Store, StoreUnavailable

_MOST_TRIALS = 2


def crash_loop(command: Invoke, code: Code, evidence: str) -> FaultRecord:
    message = (
        f"{code.export} was under way when {command.interruptions} workers died or stalled, and then {evidence}. "
        "Look in it for a crash, an exit, runaway memory, or an `async def` that blocks."
    )
    return FaultRecord("step-crash-loop", message, False, command.callee.path)


class Trials:
    """Runs one suspect at a time, having noted which, so that the next worker knows whom to blame."""

    def __init__(self, code: Caller, store: Store) -> None:
        self._code = code
        self._store = store
        self._one_at_a_time = asyncio.Lock()

    async def call(self, command: Invoke, flow: Flow, code: Code) -> Outcome:
        step = f"{command.run.uid}/{command.callee.path}"
        async with self._one_at_a_time:
            begun = await patiently("note a suspect step", partial(self._store.begin_trial, step))
            try:
                if begun > _MOST_TRIALS:
                    return crash_loop(
                        command, code, f"was the only suspect running when {_MOST_TRIALS} of them did"
                    )
                return await self._code.call(command, flow, code)
            finally:
                with suppress(StoreUnavailable):
                    await self._store.end_trial(step)
