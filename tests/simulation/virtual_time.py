"""An event loop with no threads and no I/O, whose time leaps to the next timer. It can freeze a process."""

import asyncio
import heapq
from collections import deque
from contextvars import ContextVar, copy_context
from datetime import datetime
from itertools import count

START_MS = 1_800_000_000_000
_MOST_CALLS_IN_AN_INSTANT = 200_000

# Whose code is running. While its `frozen` is a list, its callbacks collect there and do not run.
PROCESS = ContextVar("process", default=None)


def milliseconds(seconds):
    """The clock's reading at that time of the loop."""
    return START_MS + int(seconds * 1000)


def milliseconds_of(timestamp):
    return round(datetime.fromisoformat(timestamp).timestamp() * 1000)


class Standstill(Exception):
    pass


class Call:
    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback, arguments, context):
        self.callback = callback
        self.arguments = arguments
        self.context = copy_context() if context is None else context

    def cancel(self):
        self.callback = None


class Task(asyncio.Task):
    """Hashed by its number, as asyncio goes through sets of tasks, and addresses differ from run to run."""

    def __init__(self, number, coroutine, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self._now = 0.0
        self._ready = deque()
        self._timers = []
        self._numbers = count()
        self._tasks = {}
        self.unhandled = []

    def time(self):
        return self._now

    def call_soon(self, callback, *arguments, context=None):
        call = Call(callback, arguments, context)
        self._ready.append(call)
        return call

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self._now + delay, callback, *arguments, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        call = Call(callback, arguments, context)
        heapq.heappush(self._timers, (when, next(self._numbers), call))
        return call

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        task = Task(next(self._numbers), coroutine, loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        self.unhandled.append(f"{context['message']}: {context.get('exception')!r}")

    def thaw(self, process):
        self._ready += process.frozen or ()
        process.frozen = None

    def run(self, coroutine):
        asyncio._set_running_loop(self)
        try:
            main = self.create_task(coroutine)
            self._run_until(main.done)
            return main.result()
        finally:
            try:
                for task in list(self._tasks):
                    task.cancel()
                self._run_until(lambda: not self._tasks)
            finally:
                asyncio._set_running_loop(None)

    def _run_until(self, done):
        ready, timers, calls = self._ready, self._timers, 0
        while ready or not done():
            if ready:
                call = ready.popleft()
            elif timers:
                when, _, call = heapq.heappop(timers)
                if call.callback and when > self._now:
                    self._now, calls = when, 0
            else:
                raise Standstill("Every task waits, and no timer is set")
            if (calls := calls + 1) > _MOST_CALLS_IN_AN_INSTANT:
                ready.clear()
                raise Standstill(f"Time stands still at {self._now:.3f} s: something spins")
            if call.callback:
                process = call.context.get(PROCESS)
                if process and process.frozen is not None:
                    process.frozen.append(call)
                else:
                    call.context.run(call.callback, *call.arguments)


class VirtualClock:
    def __init__(self):
        self._time = asyncio.get_running_loop().time

    def now(self):
        return milliseconds(self._time())

    async def wait(self, event, until):
        try:
            # A little into the millisecond, so that rounding cannot leave the clock short of it.
            async with asyncio.timeout_at(None if until is None else (until - START_MS + 0.01) / 1000):
                await event.wait()
        except TimeoutError:
            pass
