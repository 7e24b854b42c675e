"""An instant call: the interpreter driven in memory, with no snapshots."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from itertools import cycle
from typing import Any

from msgspec.structs import replace

from ctrlflow.actors.effects.sites import way_to
from ctrlflow.actors.host.actor import Stop, Turn
from ctrlflow.actors.host.stopping import UNWANTED, stop_task
from ctrlflow.actors.run.code import cancelled_by_code
from ctrlflow.actors.run.commands import Answer, Invoke, Outcome
from ctrlflow.actors.run.emitted import Emitted
from ctrlflow.actors.run.interpreter import Interpreter
from ctrlflow.actors.run.logic import NOTHING
from ctrlflow.actors.run.program import WHOLE_CALL, Program
from ctrlflow.actors.run.signals import Signals
from ctrlflow.actors.run.state import Header
from ctrlflow.actors.run.undone import Undone
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Publish
from ctrlflow.ports.clock import Clock

Perform = Callable[[Invoke], Coroutine[Any, Any, Outcome]]

TASK_NAME = "ctrlflow-instant-call"

# Steps that never wait would otherwise keep the event loop from every other run.
_STEPS_BETWEEN_YIELDS = 50
# A loop that is never idle lets go of the GIL so briefly, and so often, that no thread ever gets it: not the
# store's, nor a plain function's. So once in so many rounds, of all calls together, it really sleeps.
_BREATHS = cycle([False] * 199 + [True])
_BREATH_S = 0.00005


async def call_instant(
    call: Invoke, program: Program, perform: Perform, clock: Clock, limits: Limits, stored: bool = True
) -> Outcome:
    """In a task of its own, so that deep calls take no stack and no step can swallow the cancellation.

    A `stored` run's call is also cancelled when its worker gives the run up. That must undo nothing, since
    the next worker makes the call again with the same keys.
    """
    outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    driver = _Driver(call, program, perform, clock, limits)
    task = asyncio.create_task(driver.drive(outcome), name=TASK_NAME)
    task.add_done_callback(partial(_hand_over, outcome, call.callee.path))
    try:
        return await outcome
    except asyncio.CancelledError as cancellation:
        if driver.winds_up and (UNWANTED in cancellation.args or not stored):
            driver.cancel()
            await asyncio.wait([task])
        raise
    finally:
        task.cancel()


def _hand_over(outcome: asyncio.Future[Outcome], path: str, driver: asyncio.Task[Outcome]) -> None:
    if outcome.done():
        return
    if driver.cancelled():
        outcome.set_result(cancelled_by_code(path))
    elif error := driver.exception():
        outcome.set_exception(error)
    else:
        outcome.set_result(driver.result())


class _Driver:
    def __init__(
        self, call: Invoke, program: Program, perform: Perform, clock: Clock, limits: Limits
    ) -> None:
        self._call = call
        self._perform = perform
        self._clock = clock
        header, turn = Header(call_depth=call.call_depth + (call.callee.path != WHOLE_CALL)), Turn()
        run, path = call.run, call.callee.path
        if path:
            way = run.instant_way + way_to(path.removeprefix(run.instant_at), call.callee.key)
            run = replace(run, instant_at=path, instant_way=way)
        self._interpreter = Interpreter(
            run, call.ambit, program, header, turn, Signals(turn), Undone(turn, call.lent), limits
        )
        if call.outlived is not None:
            self._interpreter.stragglers.outlived = call.outlived
        self._tasks: dict[int, asyncio.Task[Any]] = {}
        self._finished: list[tuple[int, asyncio.Task[Any]]] = []
        self._stirred = asyncio.Event()
        self._unwanted = False
        self._limits = limits
        self._refusal: FaultRecord | None = None
        self._emitted: Emitted | None = None
        # Cancelled, it has handlers to run, or steps whose end its caller's handler waits for.
        self.winds_up = program.winds_up or call.ambit.grace_ms is not None

    def cancel(self) -> None:
        self._unwanted = True
        self._stirred.set()

    async def drive(self, awaited: asyncio.Future[Outcome]) -> Outcome:
        call, clock, interpreter, tasks = self._call, self._clock, self._interpreter, self._tasks
        header, turn, winds_up = interpreter.header, interpreter.turn, self.winds_up
        now, steps = clock.now(), 0
        interpreter.start(call.input, now, call.callee.path)
        try:
            while winds_up or not awaited.cancelled():
                if next(_BREATHS):
                    time.sleep(_BREATH_S)
                header.reached = now
                if self._unwanted:
                    interpreter.endings.cancel_run(NOTHING)
                if interpreter.unsettled:
                    interpreter.settle(now)
                if turn.stops:
                    self._stop(turn.stops)
                if turn.messages:
                    self._gather_facts(turn)
                if header.result and not interpreter.holds_up_its_caller:
                    if self._refusal:
                        return self._refusal
                    failed = header.ending == "failed"
                    return (
                        FaultRecord.of(header.result)
                        if failed
                        else Answer(header.result, None, self._emitted.facts if self._emitted else ())
                    )
                exhausted = turn.fuel <= 0
                turn.clear()
                commands = interpreter.dispatch.take(interpreter.state, now)
                deadline = interpreter.strands.deadlines.soonest
                if len(commands) == 1 and not (tasks or deadline or exhausted or winds_up):
                    # Nothing could happen meanwhile, so this needs no task of its own.
                    number, command = commands[0]
                    command.interruptions = call.interruptions
                    outcome = await self._perform(command)
                    if (steps := steps + 1) % _STEPS_BETWEEN_YIELDS == 0:
                        await asyncio.sleep(0)
                    now = clock.now()
                    interpreter.answer_call(number, outcome, now)
                    continue
                for number, command in commands:
                    command.interruptions = call.interruptions
                    self._track(number, asyncio.create_task(self._perform(command)))
                await (asyncio.sleep(0) if exhausted else clock.wait(self._stirred, deadline))
                self._stirred.clear()
                now = clock.now()
                for number, task in self._finished:
                    if tasks.get(number) is task:
                        interpreter.answer_call(number, tasks.pop(number).result(), now)
                self._finished.clear()
            raise asyncio.CancelledError
        finally:
            for task in tasks.values():
                task.cancel()

    def _gather_facts(self, turn: Turn) -> None:
        """They are committed with the whole call's result. With too many, it is cancelled and then fails."""
        self._emitted = self._emitted or Emitted(self._limits)
        try:
            for _, type, fact in turn.messages:
                assert isinstance(fact, Publish)
                self._emitted.add(type, fact)
        except CtrlflowError as error:
            self._refusal = FaultRecord(error.code, error.message, False, self._call.callee.path)
            self.cancel()

    def _track(self, number: int, task: asyncio.Task[Any]) -> None:
        def on_done(_: object) -> None:
            self._finished.append((number, task))
            self._stirred.set()

        self._tasks[number] = task
        task.add_done_callback(on_done)

    def _stop(self, stops: list[Stop]) -> None:
        for stop in stops:
            if watcher := stop_task(
                self._tasks.pop(stop.command, None), stop, self._clock, self._call.run.id
            ):
                self._track(stop.command, watcher)
