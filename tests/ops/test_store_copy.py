"""`store copy` and `store backup`, judged by carrying runs on from what they wrote."""

import asyncio
import tracemalloc
from itertools import count

import pytest
import structlog

from ctrlflow import Engine
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.settings import read_settings
from ctrlflow.ops.store_copy import back_up, copy_store
from ctrlflow.ports.store import INGRESS, Changes, IngressCursor, StoreUnavailable
from ctrlflow.ports.stores import upkeep
from ctrlflow.ports.stores.postgres import PostgresDatabase
from ctrlflow.ports.stores.sqlite import SqliteDatabase
from tests.support.commands import Commands
from tests.support.nats import refusal
from tests.support.stores import DATABASES, actor, empty_store, join, letter, message, once, opened, sql
from tests.support.world import DAWN, VirtualClock
from tests.support.xnl import flow, write

DIRECTIONS = [("sqlite", "postgres"), ("postgres", "sqlite")]
STEPS = """
async def step(runtime, input, config):
    return await runtime.services(runtime.path, input)
"""
FLOWS = {
    "t.Job": '<ExternalJob #job { signalKind = "k" signalKey = "a" }>',
    "t.Parent": '<CallFlow #call { flow = "work-ctrl-flow://t.Sleeper" }>',
    "t.Sleeper": "<Timer #hour { durationMs = 3600000 }>",
    "t.Keeper": '<ExternalJob #a { signalKind = "k" signalKey = "a" }>'
    '<ExternalJob #b { signalKind = "k" signalKey = "b" }>',
    "t.Busy": '<Run #done { src = "vfs://./steps.py#step" }> <Run #cut { src = "vfs://./steps.py#step" }>',
}
LARGE = "注文" * 50_000


@pytest.fixture(autouse=True)
def logging_kept():
    logging = structlog.get_config()
    yield
    structlog.configure(**logging)


def at(url):
    return read_settings({"store": url})


async def dumped(url):
    return {table: sorted(await sql(url, f"SELECT * FROM {table}")) for table in upkeep.CONTENT}


async def fill(url, rows=3):
    async with opened(url) as store:
        lease = await join(store, partitions=[INGRESS, 0])
        changes = Changes(
            actors=[actor(f"{n:05}", runner=lease.epoch) for n in range(rows)],
            facts=[(0, "a", n, b"\0\xff") for n in range(rows)],
            posted=[message("m")],
            dead_letters=[letter("1", subject="a\0\1b", body=b"")],
            published=[(0, 2)],
            ingress=IngressCursor(7, 8),
        )
        await store.commit(lease, 1, changes)
        await store.end_epoch(lease.epoch)
    return lease


class Shop:
    """A deployment with a run in each state that a copy must keep."""

    def __init__(self, folder):
        self.folder, self.clock, self.calls = folder, VirtualClock(), []
        self.opened = asyncio.Event()
        for name, body in FLOWS.items():
            write(folder / "flows" / name, {"manifest.xnl": flow(body, name=name), "steps.py": STEPS})

    def engine(self, url, *paths):
        engine = Engine(*paths, store=url, data=self.folder / "data", services=self._step, grace=0)
        engine._clock = self.clock
        return engine

    async def begin(self, engine, url):
        async def at_rest():
            asleep = await sql(url, f"SELECT 1 FROM actors WHERE wake_at = {DAWN + 3_600_000}")
            return asleep and "cut" in self.calls

        await engine.deploy(self.folder / "flows")
        for name in ("Job", "Parent", "Keeper", "Busy"):
            await engine.start(f"t.{name}", LARGE, id=name)
        await engine.signal("Keeper", "k", "b", "kept", signal_id="s1")
        await refusal(engine.start("t.Missing", id="lost"))
        await once(at_rest)

    async def carry_on(self, url):
        self.opened.set()
        async with self.engine(url) as engine:
            token = (await engine.status("Job")).waits[0]["resumeToken"]
            await engine.signal("Job", "k", "a", "answered", token=token)
            await engine.signal("Keeper", "k", "a", "a repeat", signal_id="s1")
            assert (await engine.status("Keeper")).status == "waiting"
            await engine.signal("Keeper", "k", "a")
            self.clock.advance(3_600_000)
            runs = [await engine.result(id, 60) for id in ("Job", "Parent", "Keeper", "Busy")]
            assert [run.output for run in runs] == ["answered", LARGE, "kept", LARGE]
            assert [event["seq"] for event in await engine.history("Job")] == [1, 2, 3, 4]
            assert [each["code"] async for each in engine.dead_letters()] == ["flow-not-found"]
        assert self.calls == ["done", "cut", "cut"]

    async def _step(self, path, input):
        self.calls.append(path)
        if path == "cut":
            await self.opened.wait()
        return input


async def test_waiting_runs_carry_on_in_postgres(tmp_path):
    shop, source, target = Shop(tmp_path), *[await empty_store(each, tmp_path) for each in DATABASES]
    async with shop.engine(source) as engine:
        await shop.begin(engine, source)
    copied = await Commands("--store", source)("store", "copy", target)
    assert (copied.code, copied.json["runs"], copied.json["deadLetters"]) == (0, 5, 1)
    assert target.split(":")[2] not in copied.stdout + copied.stderr
    assert await dumped(target) == await dumped(source)
    await shop.carry_on(target)


@pytest.mark.parametrize("database", DATABASES)
async def test_runs_carry_on_from_a_backup_of_a_running_engine(tmp_path, database):
    shop, url, file = (
        Shop(tmp_path),
        await empty_store(database, tmp_path),
        tmp_path / "backups" / "a b.sqlite",
    )
    file.parent.mkdir()
    async with shop.engine(url) as engine:
        await shop.begin(engine, url)
        assert (await Commands("--store", url)("store", "backup", file)).json["to"] == str(file)
        await engine.cancel("Job")
    assert (list(file.parent.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)
    restored = await empty_store(database, tmp_path / "new")
    assert (await Commands("--store", file)("store", "copy", restored)).code == 0
    await shop.carry_on(restored)


@pytest.mark.parametrize(("one", "other"), DIRECTIONS)
async def test_cursors_are_kept_and_no_number_is_used_again(tmp_path, one, other):
    source, target = await empty_store(one, tmp_path), await empty_store(other, tmp_path)
    old = await fill(source, rows=upkeep.PAGE_ROWS + 1)
    await copy_store(at(source), target)
    async with opened(target) as store:
        lease = await join(store, partitions=[0])
        assert lease.epoch > old.epoch
        assert len(await store.stranded(lease, "", 10**6)) == upkeep.PAGE_ROWS + 1
        assert [await store.published(lease), await store.ingress_cursor()] == [{0: 2}, (7, 8)]
        assert await store.dead_letter("1") == letter("1", subject="a\0\1b", body=b"")
        last = await store.last_position()
        await store.commit(lease, 1, Changes(facts=[(0, "b", 1, b"new")], posted=[message("later")]))
        assert [event for _, _, event in await store.facts([0], last, 10)] == [b"new"]
        assert [data for _, data in await store.mail(lease, 10, 100)] == [b"m", b"later"]


@pytest.mark.parametrize(("one", "other"), DIRECTIONS)
async def test_a_copy_refuses_workers_and_a_target_that_holds_anything(tmp_path, one, other):
    source, target = await empty_store(one, tmp_path), await empty_store(other, tmp_path)
    assert (await refusal(copy_store(at(source), target))).code == "store-not-found"
    assert list(tmp_path.iterdir()) == []
    await fill(source)
    assert (await refusal(copy_store(at(source), source))).code == "store-not-empty"
    for url in (source, target):
        async with opened(url) as store:
            frozen = await join(store, duration_ms=0)
            assert (await refusal(copy_store(at(source), target))).code == "store-in-use"
            await store.end_epoch(frozen.epoch)
            await store.post(message("theirs"))
    before = await dumped(target)
    assert (await refusal(copy_store(at(source), target))).code == "store-not-empty"
    assert await dumped(target) == before


def after_the_facts(monkeypatch, act):
    for adapter in (SqliteDatabase, PostgresDatabase):

        async def dump(self, whole=adapter.dump):
            async for page in whole(self):
                yield page
                if page.table == "facts":
                    await act()

        monkeypatch.setattr(adapter, "dump", dump)


@pytest.mark.parametrize(("one", "other"), DIRECTIONS)
async def test_a_copy_that_fails_or_is_overtaken_leaves_nothing_and_can_be_made_again(
    tmp_path, monkeypatch, one, other
):
    source, target = await empty_store(one, tmp_path), await empty_store(other, tmp_path)

    async def fail():
        raise StoreUnavailable("It went away.")

    async def send():
        async with opened(source) as store:
            await store.post(message("late"))

    await fill(source)
    for act, code in ((fail, "store-unavailable"), (send, "store-in-use")):
        with monkeypatch.context() as patch:
            after_the_facts(patch, act)
            assert (await refusal(copy_store(at(source), target))).code == code
        assert not any((await dumped(target)).values())
    assert (await copy_store(at(source), target)).rows["messages"] == 2


@pytest.mark.parametrize("database", DATABASES)
async def test_a_backup_is_of_one_moment_and_holds_up_no_writer(tmp_path, monkeypatch, database):
    url, numbers = await empty_store(database, tmp_path), count(1)
    async with opened(url) as store:
        lease = await join(store)

        async def commit():
            n = next(numbers)
            await store.commit(lease, n, Changes(facts=[(0, "a", n, b"")], posted=[message(f"{n}")]))

        await commit()
        after_the_facts(monkeypatch, commit)
        await back_up(at(url), tmp_path / "backup")
        assert await store.backlog() == {0: 2}
    kept = await dumped(str(tmp_path / "backup"))
    assert len(kept["facts"]) == len(kept["messages"]) == 1


async def test_a_backup_overwrites_nothing_and_leaves_nothing_if_it_fails(tmp_path, monkeypatch):
    url, folder = await empty_store("sqlite", tmp_path), tmp_path / "backups"
    await fill(url)
    folder.mkdir()
    (folder / "old").write_text("precious")
    (folder / "link").symlink_to(folder / "nowhere")

    async def rival():
        (folder / "new").write_text("precious")

    after_the_facts(monkeypatch, rival)
    codes = [
        (await refusal(back_up(at(url), folder / name))).code for name in ("old", "link", "new", "no/such")
    ]
    assert codes == ["file-exists", "file-exists", "file-exists", "cannot-write"]
    assert sorted(path.name for path in folder.iterdir()) == ["link", "new", "old"]
    assert (folder / "old").read_text() == (folder / "new").read_text() == "precious"


@pytest.mark.parametrize(("one", "other"), DIRECTIONS)
async def test_a_copy_holds_only_a_few_pages_in_memory(tmp_path, monkeypatch, one, other):
    source, target = await empty_store(one, tmp_path), await empty_store(other, tmp_path)
    monkeypatch.setattr(upkeep, "PAGE_BYTES", 100_000)
    async with opened(source) as store:
        lease = await join(store)
        await store.commit(lease, 1, Changes(values={f"{n}": bytes(100_000) for n in range(150)}))
        await store.end_epoch(lease.epoch)
    tracemalloc.start()
    try:
        assert (await copy_store(at(source), target)).rows["large_values"] == 150
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


async def test_the_source_is_refused_afterwards_and_can_be_copied_again(tmp_path):
    old, new, again = (str(tmp_path / name) for name in ("old", "new", "again"))
    async with opened(old) as store:
        identity = await store.identity()
    for target in (new, again):
        await copy_store(read_settings({"store": old}), target)
        with pytest.raises(CtrlflowError, match=f"store-moved.*{target}"):
            async with opened(old):
                pass
        async with opened(target) as store:
            assert await store.identity() == identity
