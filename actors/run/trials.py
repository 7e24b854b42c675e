"""Finds the step that kills its worker, where the suspects cannot leave the worker's process."""

import asyncio
from contextlib import suppress
from functools import partial

from ctrlflow.actors.host.outage import patiently
from ctrlflow.actors.run.catalog import Flow
from ctrlflow.actors.run.code import Invoker
from ctrlflow.actors.run.commands import Invoke, Outcome
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.plan import Code
from ctrlflow.ports.clock import wait_for_event
from ctrlflow.ports.store import Store, StoreUnavailable

# How long the other steps are held back for a suspect. It grows with each death, for one that kills slowly.
_ALONE_S = 5.0
_GROWTH = 4


def crash_loop(command: Invoke, code: Code, evidence: str) -> FaultRecord:
    message = (
        f"{code.export} was under way when {command.interruptions} workers died or stalled, and {evidence}. "
        "Look in it for a crash, an exit, runaway memory, or an `async def` that blocks."
    )
    return FaultRecord("step-crash-loop", message, False, command.callee.path)


class Trials(Invoker):
    """Runs one suspect at a time, having noted which, so that the next worker knows whom to look at.

    Any step that ran beside it may have been the killer, so only a death while it ran alone convicts it.
    """

    def __init__(self, code: Invoker, store: Store) -> None:
        self._code = code
        self._store = store
        self._one_at_a_time = asyncio.Lock()
        self._suspects = 0
        # Bystanders come here to be counted: those restarted along with suspects, and all while any is here.
        self.suspect_after = 1
        self._bystanders = 0
        self._no_bystander = asyncio.Event()
        self._no_bystander.set()
        self._open = asyncio.Event()
        self._open.set()

    async def call(self, command: Invoke, flow: Flow, code: Code) -> Outcome:
        if command.interruptions < Invoker.suspect_after:
            return await self._stand_by(command, flow, code)
        self._suspects += 1
        self.suspect_after = 0
        try:
            async with self._one_at_a_time:
                return await self._try(command, flow, code)
        finally:
            self._suspects -= 1
            self.suspect_after = 0 if self._suspects else 1

    async def _stand_by(self, command: Invoke, flow: Flow, code: Code) -> Outcome:
        while not self._open.is_set():
            await self._open.wait()
        self._bystanders += 1
        self._no_bystander.clear()
        try:
            return await self._code.call(command, flow, code)
        finally:
            self._bystanders -= 1
            if not self._bystanders:
                self._no_bystander.set()

    async def _try(self, command: Invoke, flow: Flow, code: Code) -> Outcome:
        step = f"{command.run.uid}/{command.callee.path}"
        alone = f"alone/{step}"
        reopening = None
        try:
            if deaths := await self._note(step):
                alone_s = _ALONE_S * _GROWTH ** (deaths - 1)
                self._open.clear()
                if not await wait_for_event(self._no_bystander, alone_s):
                    self._open.set()
                elif await self._note(alone):
                    return crash_loop(command, code, "was the only step running in one of them")
                else:
                    reopening = asyncio.create_task(self._reopen(alone, alone_s))
            return await self._code.call(command, flow, code)
        finally:
            if reopening:
                reopening.cancel()
            try:
                with suppress(StoreUnavailable):
                    await asyncio.gather(*map(self._store.end_trial, (alone, step)))
            finally:
                self._open.set()

    async def _note(self, trial: str) -> int:
        """How many workers have died since it was first noted."""
        return await patiently("note a suspect step", partial(self._store.begin_trial, trial)) - 1

    async def _reopen(self, alone: str, after_s: float) -> None:
        await asyncio.sleep(after_s)
        await patiently("note a suspect step", partial(self._store.end_trial, alone))
        self._open.set()
