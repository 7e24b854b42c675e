"""What the Store promises while others write, freeze and die, on each database."""

import asyncio
import random
import signal
import sys
import threading
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count

import pytest

from ctrlflow.ports.store import Changes, Deposed
from ctrlflow.ports.tether import Tethered
from tests.support.stores import actor, join, letter, message, once, opened, plain_connection

COMMITTER = """
import asyncio, itertools, sys
from ctrlflow.ports.store import Changes
from tests.support.stores import join, opened

async def main():
    async with opened(sys.argv[1]) as store:
        lease = await join(store, "child", [0])
        for n in itertools.count(1):
            await store.commit(lease, n, Changes(facts=[(0, "a", n, b"a"), (0, "b", n, b"b")]))

asyncio.run(main())
"""


@pytest.fixture
async def four(url):
    """They open it at the same moment, as first workers do."""
    async with AsyncExitStack() as stack:
        yield await asyncio.gather(*(stack.enter_async_context(opened(url)) for _ in range(4)))


@asynccontextmanager
async def committing_process(url, store):
    async with Tethered([sys.executable, "-c", COMMITTER, url]) as child:
        await once(lambda: store.history("a", 5, 1))
        yield child.process


async def test_each_partition_goes_to_one_of_those_who_claim_it_at_once(four):
    noise = random.Random(1)
    leases = [await join(store, f"w{n}") for n, store in enumerate(four)]
    workers = list(zip(four, leases, strict=True))
    for _ in range(10):
        await asyncio.gather(*(store.claim(lease, noise.sample(range(64), 64)) for store, lease in workers))
        held = [list(await store.published(lease)) for store, lease in workers]
        assert sorted(partition for each in held for partition in each) == list(range(64))
        await asyncio.gather(*(store.release(lease, range(64)) for store, lease in workers))


async def test_nothing_is_committed_or_claimed_after_its_epoch_has_ended(store, other):
    async def work(lease, uid):
        with suppress(Deposed):
            for number in count(1):
                await store.commit(lease, number, Changes(facts=[(0, uid, number, b"")]))
                await store.release(lease, [0])
                await store.claim(lease, [0])
        return number - 1, number

    for round in range(20):
        uid, lease = f"u{round}", await join(store, f"w{round}", [0])
        assert list(await store.published(lease)) == [0]
        working = asyncio.create_task(work(lease, uid))
        for _ in range(round):
            await other.members()
        await other.end_epoch(lease.epoch)
        at_the_end = await other.history(uid, 0, 10**6)
        assert len(at_the_end) in await working
        assert await other.history(uid, 0, 10**6) == at_the_end


async def test_a_commit_or_a_resend_that_races_its_twin_is_applied_once(store, other):
    lease = await join(store)
    for number in range(1, 21):
        changes = Changes(posted=[message("m")], dead_letters=[letter(f"{number}")])
        await asyncio.gather(*(each.commit(lease, number, changes) for each in (store, other)))
        again = message("again", partition=1)
        assert sum(await asyncio.gather(*(each.post(again, f"{number}") for each in (store, other)))) == 1
    assert await store.backlog() == {0: 20, 1: 20}


async def test_a_follower_misses_no_fact_and_each_senders_mail_is_in_order(four):
    follower, *writers = four
    reader = await join(follower, "reader", [0])
    sizes = [1, 5, 200]  # so that quick commits overtake slow ones

    async def write(partition, store):
        lease, size = await join(store, f"w{partition}"), sizes[partition]
        for number in range(1, 31):
            facts = [(partition, f"{partition}-{number}", seq, b"") for seq in range(size)]
            shared = {f"{digest}": b"same" for digest in random.Random(partition).sample(range(9), 9)}
            posted = [message(f"{partition} {number:02}")]
            await store.commit(lease, number, Changes(facts=facts, posted=posted, values=shared))

    writing = asyncio.gather(*(write(partition, store) for partition, store in enumerate(writers)))
    positions, mail = [0], []
    for number in count(1):
        finished = writing.done()
        positions += [row[0] for row in await follower.facts([0, 1, 2], positions[-1], 10**6)]
        taken = await follower.mail(reader, 1000, 10**6)
        await follower.commit(reader, number, Changes(consumed=[row[:1] for row in taken]))
        mail += [data.decode().split() for _, data in taken]
        if finished:
            break
    await writing
    assert len(positions) - 1 == 30 * sum(sizes)
    for sender in "012":
        assert [int(number) for who, number in mail if who == sender] == list(range(1, 31))


async def test_an_actor_is_loaded_as_one_commit_left_it(store, other):
    lease = await join(store)

    async def write():
        for number in range(1, 60):
            parts = [("a", f"{key}", b"%d" % number) for key in range(20)]
            await store.commit(lease, number, Changes(actors=[actor("a", started_at=number)], parts=parts))

    writing, versions = asyncio.create_task(write()), set()
    while not writing.done():
        for row, parts in await other.load([("run", "id-a")]):
            assert list(parts.values()) == [b"%d" % row.started_at] * 20
            versions.add(row.started_at)
    await writing
    assert len(versions) > 1


async def test_a_cancelled_commit_is_whole_or_absent_and_harms_no_later_one(store):
    lease = await join(store)
    for number in range(1, 21):
        changes = Changes(facts=[(0, uid, number, b"") for uid in "ab"])
        committing = asyncio.create_task(store.commit(lease, number, changes))
        for _ in range(number):
            await asyncio.sleep(0)
        committing.cancel()
        await store.commit(lease, number, changes)
    assert len(await store.facts([0], 0, 100)) == 40


async def test_a_killed_worker_is_dead_long_before_its_lease_ends(url, store):
    async with committing_process(url, store) as child:
        assert (await store.members())[0].live
        child.kill()

        async def dead():
            return [member for member in await store.members() if member.dead]

        [member] = await once(dead)
    assert (member.expired, member.partitions) == (False, (0,))
    await store.end_epoch(member.epoch)
    assert len(await store.history("a", 0, 10**6)) == len(await store.history("b", 0, 10**6))


@pytest.mark.parametrize("database", ["postgres"])  # SQLite has one write lock, which a frozen writer keeps
async def test_a_frozen_worker_holds_up_nobody(url, store):
    rival = await join(store, "rival")
    async with committing_process(url, store) as child:
        for number in range(1, 21):
            child.send_signal(signal.SIGCONT)
            position = await store.last_position()
            await once(lambda: store.facts([0], position, 1))  # noqa: B023
            child.send_signal(signal.SIGSTOP)
            await store.commit(rival, number, Changes(facts=[(1, "rival", number, b"")]))
        frozen = (await store.members())[1]
        assert not frozen.dead
        await store.end_epoch(frozen.epoch)
        position = await store.last_position()
        child.send_signal(signal.SIGCONT)
        assert await child.wait() == 1
        assert await store.last_position() == position


async def test_a_caller_s_slow_read_holds_up_none_of_the_host_s(database, url, store):
    lease = await join(store)
    async with AsyncExitStack() as stack:
        if database == "sqlite":
            let_go = threading.Event()
            stack.callback(let_go.set)
            await store.database._aside.set_progress_handler(lambda: not let_go.wait(), 1)
        else:
            locker = await stack.enter_async_context(plain_connection(url))
            await locker.execute("BEGIN; LOCK TABLE dead_letters")
        slow = asyncio.create_task(store.aside().dead_letters(None, 1, 1))
        for _ in range(5):
            assert await store.mail(lease, 1, 1) == []
        assert not slow.done()
    assert await slow == []
