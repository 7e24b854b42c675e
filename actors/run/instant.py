"""An instant call: the interpreter driven in memory, with no snapshots."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.run.code import cancelled_by_code
from ctrlflow.actors.run.commands import Answer, Invoke, Outcome
from ctrlflow.actors.run.interpreter import Interpreter
from ctrlflow.actors.run.program import WHOLE_CALL, Program
from ctrlflow.actors.run.signals import Signals
from ctrlflow.actors.run.state import Header
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.limits import Limits
from ctrlflow.ports.clock import Clock

Perform = Callable[[Invoke], Coroutine[Any, Any, Outcome]]

TASK_NAME = "ctrlflow-instant-call"

# Steps that never wait would otherwise keep the event loop from every other run.
_STEPS_BETWEEN_YIELDS = 50


async def call_instant(
    call: Invoke, program: Program, perform: Perform, clock: Clock, limits: Limits
) -> Outcome:
    """In a task of its own, so that deep calls take no stack and no step can swallow the cancellation."""
    outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    driver = asyncio.create_task(_drive(call, program, perform, clock, limits, outcome), name=TASK_NAME)
    driver.add_done_callback(partial(_hand_over, outcome, call.callee.path))
    try:
        return await outcome
    finally:
        driver.cancel()


def _hand_over(outcome: asyncio.Future[Outcome], path: str, driver: asyncio.Task[Outcome]) -> None:
    if outcome.done():
        return
    if driver.cancelled():
        outcome.set_result(cancelled_by_code(path))
    elif error := driver.exception():
        outcome.set_exception(error)
    else:
        outcome.set_result(driver.result())


async def _drive(
    call: Invoke,
    program: Program,
    perform: Perform,
    clock: Clock,
    limits: Limits,
    awaited: asyncio.Future[Outcome],
) -> Outcome:
    header = Header(call_depth=call.call_depth + (call.callee.path != WHOLE_CALL))
    turn = Turn()
    interpreter = Interpreter(call.run, program, header, turn, Signals(turn), limits)
    tasks: dict[int, asyncio.Task[Outcome]] = {}
    finished: list[int] = []
    stirred = asyncio.Event()

    def start(number: int, command: Invoke) -> None:
        def on_done(_: object) -> None:
            finished.append(number)
            stirred.set()

        tasks[number] = asyncio.create_task(perform(command))
        tasks[number].add_done_callback(on_done)

    now = clock.now()
    interpreter.start(call.input, now, call.callee.path)
    steps = 0
    try:
        while not awaited.cancelled():
            header.reached = now
            if interpreter.unsettled:
                interpreter.settle(now)
            for number in turn.stops:
                if task := tasks.pop(number, None):
                    task.cancel()
            if header.result:
                return (
                    Answer(header.result) if header.ending == "completed" else FaultRecord.of(header.result)
                )
            exhausted = turn.fuel <= 0
            turn.clear()
            commands = interpreter.take_commands(now)
            deadline = interpreter.strands.deadlines.soonest
            if len(commands) == 1 and not (tasks or deadline or exhausted):
                # Nothing could happen meanwhile, so this needs no task of its own.
                number, command = commands[0]
                command.interruptions = call.interruptions
                outcome = await perform(command)
                if (steps := steps + 1) % _STEPS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
                now = clock.now()
                interpreter.answer_call(number, outcome, now)
                continue
            for number, command in commands:
                command.interruptions = call.interruptions
                start(number, command)
            await (asyncio.sleep(0) if exhausted else clock.wait(stirred, deadline))
            stirred.clear()
            now = clock.now()
            for number in finished:
                if task := tasks.pop(number, None):
                    interpreter.answer_call(number, task.result(), now)
            finished.clear()
        raise asyncio.CancelledError
    finally:
        for task in tasks.values():
            task.cancel()
