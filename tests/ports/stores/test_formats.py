"""Making, upgrading and refusing a store."""

import asyncio
import shutil
import sqlite3
from pathlib import Path

import asyncpg
import pytest

from ctrlflow.definitions.messages import PARTITIONS
from ctrlflow.ops.settings import read_settings
from ctrlflow.ops.wiring import open_store
from ctrlflow.ports.stores import database as shared
from ctrlflow.ports.stores import upkeep
from tests.support.nats import refusal
from tests.support.stores import empty_store, join, opened, sql

VERSION = len(shared.schema_scripts("sqlite"))


@pytest.fixture
def release(monkeypatch, tmp_path_factory):
    """Pretend to be another ctrlflow, which has these further scripts."""

    def pretend(*scripts):
        package = tmp_path_factory.mktemp("release")
        shutil.copytree(Path(shared.__file__).parent / "sql", package / "sql")
        for dialect in ("sqlite", "postgres"):
            for number, script in enumerate(scripts, VERSION + 1):
                (package / "sql" / dialect / f"{number:03}.sql").write_text(script)
        monkeypatch.setattr(shared, "files", lambda _: package)

    return pretend


async def refused(url):
    return await refusal(open_store(read_settings({"store": url})))


async def test_both_schemas_have_the_same_columns_and_a_copy_knows_every_table(tmp_path):
    file, server = await empty_store("sqlite", tmp_path), await empty_store("postgres", tmp_path)
    for url in (file, server):
        async with opened(url) as store:
            assert (await store.database.examine()).format == VERSION
            lease = await join(store, partitions=range(-5, 100))
            assert list(await store.published(lease)) == list(range(-1, PARTITIONS))
    in_file = await sql(
        file,
        "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type = 'table' AND t.name != 'sqlite_sequence' ORDER BY t.name, cid",
    )
    on_server = await sql(
        server,
        "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'ctrlflow' "
        "AND table_name NOT IN ('format', 'holds') ORDER BY table_name, ordinal_position",
    )
    assert in_file == on_server
    assert {table for table, _ in in_file} == {*upkeep.COPIED, *upkeep.LEFT_BEHIND}


async def test_an_upgrade_keeps_the_data_and_happens_once_however_many_race(url, release):
    async def owner():
        async with opened(url) as store:
            return await store.setting("owner")

    async with opened(url) as store:
        await store.set_setting("owner", "old")
    release("UPDATE settings SET value = value || '+2'", "UPDATE settings SET value = value || '+3'")
    assert await asyncio.gather(owner(), owner(), owner()) == ["old+2+3"] * 3
    release()
    error = await refused(url)
    assert error.code == "store-too-new"
    assert f"format {VERSION + 2}" in error.message


async def test_a_failed_upgrade_leaves_the_last_whole_version(url, release):
    first = "INSERT INTO settings VALUES ('owner', 'upgraded')"
    release(first, "DELETE FROM settings; INSERT INTO leases (partition) VALUES (0)")
    with pytest.raises((sqlite3.IntegrityError, asyncpg.UniqueViolationError)):
        await open_store(read_settings({"store": url}))
    release(first)
    async with opened(url) as store:
        assert await store.setting("owner") == "upgraded"


async def test_another_programs_tables_are_left_alone(url, database):
    if database == "postgres":
        await sql(url, "CREATE SCHEMA ctrlflow")
    await sql(url, "CREATE TABLE orders (id integer)")
    before = Path(url).read_bytes() if database == "sqlite" else None
    error = await refused(url)
    assert (error.code, "another program's" in error.message) == ("store-unusable", True)
    if before:
        assert [path.read_bytes() for path in Path(url).parent.iterdir()] == [before]


@pytest.mark.parametrize("kept", [0, 200])
async def test_a_damaged_file_is_refused_and_not_written_to(tmp_path, kept):
    file = tmp_path / "store.sqlite"
    async with opened(str(file)):
        pass
    damaged = file.read_bytes()[:kept] + b"not a database\n" * 100
    file.write_bytes(damaged)
    error = await refused(str(file))
    assert (error.code, str(file) in error.message, file.read_bytes()) == ("store-unusable", True, damaged)


async def test_a_path_or_a_scheme_that_cannot_be_a_store_is_named(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "store.sqlite"):
        assert str(path) in (await refused(str(path))).message
    error = await refused("mysql://me:hunter2@127.0.0.1/db")
    assert (error.code, "mysql" in error.message, "hunter2" in error.message) == (
        "invalid-setting",
        True,
        False,
    )


@pytest.mark.parametrize("url", ["postgresql:/me:hunter2@db/flows", "user=me password=hunter2 host=db"])
async def test_a_mistyped_url_does_not_become_a_file(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    error = await refused(url)
    assert (error.code, "hunter2" in error.message, list(tmp_path.iterdir())) == (
        "invalid-setting",
        False,
        [],
    )


async def test_a_file_may_have_any_name(tmp_path):
    file = tmp_path / "my orders ?#%41 注文" / "store?mode=ro"
    async with opened(f"sqlite:///{file}") as store:
        await store.set_setting("a", "b")
    assert await sql(str(file), "SELECT value FROM settings") == [("b",)]
