import asyncio
import contextvars
import gc
import subprocess
import sys
import threading
import weakref

import pytest

from ctrlflow.ports.runners.threads import Threads


@pytest.fixture
def one_thread():
    threads = Threads("test", 1)
    yield threads
    threads.close()


async def occupy(threads):
    """A call that has started, and the event that lets it end."""
    started, release = threading.Event(), threading.Event()
    call = asyncio.create_task(threads.call(lambda: (started.set(), release.wait())))
    await asyncio.to_thread(started.wait)
    return call, release


async def test_threads_are_made_on_demand_up_to_the_limit():
    threads = Threads("test", 3)
    assert len({await threads.call(threading.current_thread) for _ in range(20)}) == 1
    together = threading.Barrier(3)
    used = await asyncio.gather(
        *(threads.call(lambda: (together.wait(), threading.current_thread())[1]) for _ in range(30))
    )
    assert len(set(used)) == 3
    threads.close()
    for thread in set(used):
        thread.join()


async def test_a_call_sees_its_callers_context_and_leaves_none_behind(one_thread):
    name = contextvars.ContextVar("name")
    name.set("caller")
    await one_thread.call(name.set, "step")
    assert await one_thread.call(name.get) == "caller"


async def test_cancelling_returns_at_once_and_a_queued_call_never_starts(one_thread):
    running, release = await occupy(one_thread)
    ran = []
    value = set()
    kept = weakref.ref(value)
    queued = asyncio.create_task(one_thread.call(ran.append, value))
    await asyncio.sleep(0)
    for call in (running, queued):
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    del value, queued, call
    await asyncio.sleep(0)
    gc.collect()
    assert kept() is None
    release.set()
    await one_thread.call(ran.append, "next")
    assert ran == ["next"]


@pytest.mark.parametrize(
    "error", [SystemExit(3), KeyboardInterrupt(), StopIteration(), asyncio.CancelledError(), GeneratorExit()]
)
async def test_what_would_hurt_the_loop_is_an_ordinary_failure(one_thread, error):
    def fail():
        raise error

    with pytest.raises(RuntimeError, match=type(error).__name__) as raised:
        await one_thread.call(fail)
    assert raised.value.__cause__ is error
    assert await one_thread.call(int, "7") == 7


async def test_closing_fails_queued_and_later_calls_and_lets_a_started_one_end(one_thread):
    running, release = await occupy(one_thread)
    queued = asyncio.create_task(one_thread.call(int))
    await asyncio.sleep(0)
    one_thread.close()
    for call in (queued, one_thread.call(int)):
        with pytest.raises(RuntimeError, match="closed"):
            await call
    release.set()
    assert await running == (None, True)


def test_a_hung_call_does_not_hold_up_the_exit():
    program = """
import asyncio, threading
from ctrlflow.ports.runners.threads import Threads

async def main():
    started = threading.Event()
    call = asyncio.create_task(Threads("test", 1).call(lambda: (started.set(), threading.Event().wait())))
    print(await asyncio.to_thread(started.wait))

asyncio.run(main())
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "True\n", "")
