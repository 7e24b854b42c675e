"""The statements of every step go by indexes: their work does not grow with the store."""

from itertools import product

import pytest

from ctrlflow.ports.store import INGRESS, UNLISTED, Binding, Changes, Entry, Record, Transaction
from tests.support.stores import actor, join, message, once, opened, sql

ROWS = 5000


def crowd():
    uids = [f"a{n:05}" for n in range(ROWS)]
    return Changes(
        actors=[actor(uid, wake_at=10**6 + n, partition=n % 64) for n, uid in enumerate(uids)]
        + [actor(UNLISTED + uid)._replace(kind="claim", definition="") for uid in uids],
        parts=[(uid, "", b"") for uid in uids] + [("a04000", uid, b"") for uid in uids],
        values=dict.fromkeys(uids, b""),
        holdings=[(uid, uid) for uid in uids],
        facts=[(n % 64, prefix + uid, 1, b"") for n, uid in enumerate(uids) for prefix in ("", UNLISTED)],
        posted=[message(uid, partition=n % 64) for n, uid in enumerate(uids)],
        seen=[(uid, "k") for uid in uids],
        entries=[Entry("p", uid, f"place {n % 2}", uid, uid, 1) for n, uid in enumerate(uids)],
    )


def records():
    ranks = [f"a{n:05}" for n in range(ROWS)]
    return Transaction(
        [
            Record(kind, rank, 1, place, rank, b"")
            for rank in ranks
            for kind, place in (("site", ""), ("e", "p"))
        ],
        [("s", word, rank) for rank in ranks for word in ("common", rank)],
    )


async def take_a_turn(store, lease, number):
    uid, gone = f"x{number}", f"y{number}"
    mail = await store.mail(lease, 3, 10**6)
    await store.load([("run", "id-a00001"), ("run", "id-a03000")])
    await store.glance([("run", "id-a00001"), ("run", "id-a04000")], 3)
    await store.last_seq("a04000")
    await store.has_signal_under_way(lease, 10**7)
    await store.part(("run", "id-a04000"), "a00001")
    await store.of_kind("limit", "", 3)
    await store.find(("run", "id-a04000"))
    await store.seen([("a00001", "k"), ("a04000", "k")])
    await store.values(["a00001", "a04000"])
    await store.due(lease, 10**7, 3)
    await store.stranded(lease, "", 3)
    await store.history("a04000", 0, 3)
    await store.facts(range(64), 100, 3)
    await store.facts_between(2000, 2010, 3, of_runs=False)
    await store.keyed("p", "a02000", "a02000", 1)
    await store.keyed("p", "a02000", "a04000", 3)
    for place, past, backwards in product(("place 0", "empty"), (None, "a02000"), (False, True)):
        await store.listed("p", place, past, 3, backwards)
    await store.all_entries(Entry("p", "a02000", "", ""), 3)
    for before in (None, (UNLISTED + "a02000", 1), (UNLISTED + "a00000", 1)):
        await store.unlisted_facts(before, 3)
    await store.bindings(["t.A1", "t.A4000"])
    await store.list_bindings("t.A2", 3)
    for flow, status in product((None, "t.Flow", "t.Rare"), (None, "failed")):
        await store.list_actors("run", definition=flow, status=status, before_uid=None, most=3)
    await store.records([("site", "a00001"), ("e", "a04000")])
    for place, past, backwards in product(("p", "empty"), (None, "a02000"), (False, True)):
        await store.records_at("e", place, past, 3, backwards)
    await store.records_of("site", "a02000", 3)
    await store.ranked("e", "p", ["a00001", "a04000"])
    for words in (["common"], ["a02000", "common"], ["unknown", "common"]):
        await store.with_words("s", words, None, 3)
    dropped = [("s", "common", "a00001"), ("s", "common", "a04000")]
    await store.transact(lease, Transaction([Record("e", uid, 1, "p", uid, b"")], [("s", "w", uid)], dropped))
    changes = Changes(
        actors=[actor(uid, runner=lease.epoch)],
        erased=[(gone,)],
        silenced=[("a04000",)],
        parts=[(uid, "", b"")],
        dropped=[("a04000", "x"), ("a00001", "x")],
        facts=[(0, uid, 1, b"")],
        entries=[Entry("p", "a03000", "place 0", uid, uid, 1)],
        consumed=[row[:1] for row in mail] or [(0,)],
        published=[(0, 1)],
    )
    await store.commit(lease, number, changes)
    await store.release(lease, [INGRESS])


async def turn_in_a_crowd(url, store, analyzed, before_the_turn):
    lease = await join(store, partitions=range(64))
    if analyzed == "small":
        await sql(url, "ANALYZE")
    await take_a_turn(store, lease, 1)  # so that any plan that is kept is made while the tables are small
    if analyzed == "drained":
        for _ in range(100):
            await store.post(message("m", bytes(1000)))
        await sql(url, "DELETE FROM messages")
        await sql(url, "VACUUM ANALYZE messages")
    await store.commit(lease, 2, crowd())
    await store.transact(lease, records())
    await store.deploy({}, [Binding(f"t.A{n}", "x", "r", b"") for n in range(ROWS)])
    if analyzed == "large":
        await sql(url, "ANALYZE")
    await before_the_turn()
    await take_a_turn(store, lease, 3)


@pytest.mark.parametrize("database", ["sqlite"])
async def test_sqlite_runs_fewer_instructions_than_there_are_rows(url, store):
    hundreds = []

    async def begin_counting():
        for connection in (store.database._reader, store.database._writer):
            await connection.set_progress_handler(lambda: hundreds.append(1), 100)

    await turn_in_a_crowd(url, store, None, begin_counting)
    assert 0 < 100 * len(hundreds) < 2 * ROWS  # reading a row takes at least two


async def all_have_reported(url):
    return not await sql(url, "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'ctrlflow%'")


@pytest.mark.parametrize("analyzed", ["never", "small", "drained", "large"])
@pytest.mark.parametrize("database", ["postgres"])
async def test_postgres_reads_far_fewer_rows_than_there_are(url, analyzed):
    async def nothing():
        pass

    async with opened(url) as store:
        await turn_in_a_crowd(url, store, analyzed, nothing)
    await once(lambda: all_have_reported(url))
    read = await sql(
        url,
        "SELECT relname, seq_tup_read FROM pg_stat_user_tables WHERE relname != 'leases' UNION ALL "
        "SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes WHERE relname != 'leases'",
    )
    assert dict(read)["actors_by_id"] > 0
    assert {name: rows for name, rows in read if rows > ROWS / 10} == {}


@pytest.mark.parametrize("database", ["postgres"])
async def test_postgres_looks_a_word_up_without_walking_its_shelf(url):
    """Such a walk passes rows over within the index, and so it shows only in the pages read."""

    async def pages_read(call):
        async with opened(url) as store:
            await call(store)
        await once(lambda: all_have_reported(url))
        counts = "SELECT idx_blks_hit + idx_blks_read FROM pg_statio_user_tables WHERE relname = 'words'"
        return (await sql(url, counts))[0][0]

    before = await pages_read(lambda store: store.transact(None, Transaction(words=records().words)))
    after = await pages_read(lambda store: store.with_words("s", ["common"], None, 30))
    assert 0 < after - before < 30 * 5
