"""What the Store promises of records and their words, on each database."""

import asyncio

import pytest

from ctrlflow.ports.store import Deposed, Record, Transaction
from tests.support.stores import join, message


def record(key, version=1, data=b"\0", kind="e", place="p"):
    return Record(kind, key, version, place, key, data)


def keys(records):
    return [each.key for each in records]


async def test_a_transaction_commits_whole_and_only_over_the_versions_that_were_read(store, other):
    async def contents():
        words = [await other.with_words("s", [word], None, 9) for word in ("old", "new")]
        return len(await other.records_of("e", None, 99)), words, await other.backlog()

    def revision(version):
        # Enough for several statements, of which only the last meets the record that is there.
        records = [record("z", version, b"new"), *(record(f"k{n}") for n in range(40))]
        return Transaction(records, [("s", "new", "z")], [("s", "old", "z")], [message("m")])

    lease = await join(store)
    assert await store.transact(lease, Transaction([record("z")], [("s", "old", "z")]))
    assert [await store.transact(lease, revision(version)) for version in (1, 3)] == [False, False]
    assert await contents() == (1, [["z"], []], {})
    assert [await store.transact(lease, revision(2)) for _ in range(2)] == [True, False]
    assert await contents() == (41, [[], ["z"]], {0: 1})
    assert await other.records([("e", "z"), ("other", "z"), ("e", "none")]) == [record("z", 2, b"new")]

    await other.end_epoch(lease.epoch)
    for transaction in (Transaction([record("z", 3)]), Transaction()):
        with pytest.raises(Deposed):
            await store.transact(lease, transaction)
    assert await store.transact(None, Transaction([record("z", 3)]))

    for version in range(1, 11):  # two processes, which name the records in opposite orders
        both = [[record(key, version, order.encode()) for key in order] for order in ("ab", "ba")]
        won = await asyncio.gather(
            *map(lambda by, r: by.transact(None, Transaction(r)), (store, other), both)
        )
        assert sorted(won) == [False, True]
        assert sorted(await store.records([("e", "a"), ("e", "b")])) == sorted(both[won.index(True)])


async def test_records_are_listed_and_found_by_their_words(store):
    ranks = ["B", "a", "z", "é", "😀"]  # by code point, whatever the database's locale
    many = [f"w{n}" for n in range(21)]
    words = [("s", "all", rank) for rank in ranks] + [("other", "some", "z"), ("s", "some", "a")]
    words += [("s", word, "B") for word in many] + [("s", word, "z") for word in many[:-1]]
    elsewhere = [record("b", place="q"), record("c", place=""), record("d", kind="f")]
    await store.transact(None, Transaction([*map(record, ranks), *elsewhere], words))

    assert keys(await store.records_at("e", "p", None, 9)) == ranks
    assert keys(await store.records_at("e", "p", "a", 2)) == ["z", "é"]
    assert keys(await store.records_at("e", "p", None, 2, backwards=True)) == ["😀", "é"]
    assert keys(await store.records_at("e", "p", "z", 9, backwards=True)) == ["a", "B"]
    assert keys(await store.records_of("e", "a", 3)) == ["b", "c", "z"]
    assert sorted(keys(await store.ranked("e", "p", ["a", "b", "d", "é"]))) == ["a", "é"]
    assert (await store.ranked("e", "p", []), await store.records([])) == ([], [])
    assert await store.with_words("s", ["all"], None, 9) == ranks[::-1]
    assert await store.with_words("s", ["all"], "é", 2) == ["z", "a"]
    assert await store.with_words("s", ["all", "some", "all"], None, 9) == ["a"]
    assert await store.with_words("s", many, None, 9) == ["B"]
