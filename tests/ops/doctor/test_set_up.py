"""`ctrlflow doctor` on set-ups that each have one thing wrong."""

import fcntl
import os
import shutil
import time

import pytest
import structlog

from ctrlflow import Engine
from ctrlflow.definitions.limits import Limits
from ctrlflow.ops.doctor import machine_checks, worker_checks
from ctrlflow.ops.lab.nats import HERE
from ctrlflow.ops.lab.postgres import PostgresServer
from ctrlflow.ports.store import INGRESS, Changes
from ctrlflow.ports.stores import sqlite, sqlite_upkeep
from tests.support.commands import Commands
from tests.support.nats import NatsCluster, NatsServer, connected, free_port, refusal
from tests.support.stores import actor, join, letter, message, opened, sql

CHECKS = {"data", "store", "disk", "nats", "workers", "dead-letters", "clock", "runs"}


@pytest.fixture(autouse=True)
def sound_machine(monkeypatch, tmp_path):
    """Whatever disk the tests run on."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine_checks, "LITTLE_ROOM", 0)
    monkeypatch.setattr(sqlite_upkeep, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(worker_checks, "HANDOVER_S", 0.25)
    logging = structlog.get_config()
    yield
    structlog.configure(**logging)


@pytest.fixture
def file(tmp_path):
    return tmp_path / ".ctrlflow" / "store.sqlite"


@pytest.fixture
async def store(file):
    async with opened(str(file)) as store:
        yield store


async def doctor(*options):
    """The status of all that is not well, by its code or else its check."""
    ended = await Commands(*options)("doctor")
    findings = ended.json["findings"]
    problems = sum(each["status"] == "problem" for each in findings)
    assert (ended.code, ended.json["problems"]) == (min(problems, 1), problems)
    assert {each["check"] for each in findings} >= CHECKS
    assert all(each["remedy"] for each in findings if each["status"] in ("warning", "problem"))
    return {each["code"] or each["check"]: each["status"] for each in findings if each["status"] != "ok"}


def unchecked(*names):
    return dict.fromkeys(names, "unchecked")


NO_STORE = unchecked("workers", "dead-letters", "clock", "runs")


async def test_it_makes_no_store_where_there_is_none(tmp_path):
    assert await doctor() == NO_STORE | {"store-not-found": "problem"}
    assert await doctor("--store", "typo.sqlite") == NO_STORE | {"store-not-found": "problem"}
    assert list(tmp_path.iterdir()) == []


async def test_a_data_folder_that_is_a_file_is_called_one(tmp_path):
    (tmp_path / "plain").touch()
    assert "plain is a file" in (await Commands("--data", "plain")("list")).json["error"]["message"]


async def test_the_machine(store, tmp_path, monkeypatch):
    assert await doctor() == {}
    (tmp_path / "plain").touch()
    assert (await doctor("--data", "plain/data"))["data-unwritable"] == "problem"
    for kind, expected in (
        ("nfs4", {"not-durable": "problem"}),
        ("tmpfs", {"in-memory": "warning"}),
        ("xfs", {}),
    ):
        (tmp_path / "mounts").write_text(f"a / nfs rw 0 0\nb {tmp_path} {kind} rw 0 0\n")
        assert await doctor() == expected
    for threshold, status in (("LITTLE_ROOM", "warning"), ("NO_ROOM", "problem")):
        monkeypatch.setattr(machine_checks, threshold, 2**62)
        assert await doctor() == {"disk-filling": status}
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert (await doctor())["no-nats-server"] == "warning"


async def test_a_store_that_is_locked_too_new_or_damaged(file, monkeypatch):
    async with opened(str(file)) as store:
        await store.commit(
            await join(store), 1, Changes(facts=[(0, "a", n, bytes(1000)) for n in range(100)])
        )
        with monkeypatch.context() as patch, open(f"{file}-locks/write", "ab") as lock:
            patch.setattr(sqlite, "WRITE_S", 0.1)
            fcntl.flock(lock, fcntl.LOCK_EX)
            assert (await doctor())["store-unavailable"] == "problem"
    await sql(str(file), "PRAGMA wal_checkpoint(TRUNCATE)")
    with file.open("r+b") as raw:
        raw.seek(-8192, os.SEEK_END)
        raw.write(b"\xff" * 4096)
    assert (await doctor())["store-damaged"] == "problem"
    await sql(str(file), "PRAGMA user_version = 99")
    assert await doctor() == NO_STORE | {"store-too-new": "problem"}


async def test_a_postgres_that_is_unsafe_skewed_or_down(monkeypatch):
    async with PostgresServer(settings={"fsync": "off", "autovacuum": "off"}) as server:
        async with opened(server.url):
            pass
        unsafe = {"not-durable": "problem", "no-vacuum": "warning"}
        assert await doctor("--store", server.url) == unsafe
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda real=time.time_ns: real() + 100 * 10**9)
            assert await doctor("--store", server.url) == unsafe | {"clock-skew": "problem"}
        assert server.password not in (await Commands("--store", server.url).text("doctor")).stdout
        await server.crash()
        assert await doctor("--store", server.url) == NO_STORE | {"store-unavailable": "problem"}


async def test_workers_that_are_absent_idle_or_stalled(store, monkeypatch):
    await store.post(message("m"))
    assert await doctor() == {"no-worker": "warning"}
    lease = await join(store, partitions=range(64))
    assert await doctor() == {"unowned": "problem"}
    await store.claim(lease, [INGRESS])
    assert await doctor() == {}
    await store.commit(lease._replace(duration_ms=-1), 1, Changes())
    assert await doctor() == {"worker-stalled": "problem"}


async def test_a_stuck_run_is_named_as_text_with_its_remedy(store):
    lease = await join(store)
    await store.commit(lease, 1, Changes(actors=[actor("a", id="\x1b[2J\n注文")], dead_letters=[letter("1")]))
    await store.end_epoch(lease.epoch)
    assert await doctor() == {"run-unreadable": "problem", "dead-letters": "warning"}
    printed = (await Commands().text("doctor")).stdout
    assert "注文" in printed and "\x1b" not in printed and "Restore the store from a backup." in printed


async def test_with_only_nats_it_says_what_it_could_not_check(tmp_path):
    blind = unchecked("store-not-found", "clock", "runs")
    assert await doctor("--nats", f"nats://127.0.0.1:{free_port()}") == NO_STORE | blind | {
        "broker-unavailable": "problem"
    }
    with NatsServer(tmp_path / "bare", jetstream=False) as bare:
        assert (await doctor("--nats", bare.url))["no-jetstream"] == "problem"
    with NatsServer(tmp_path / "nats") as server:
        nobody = blind | unchecked("dead-letters") | {"no-worker": "problem"}
        assert await doctor("--nats", server.url) == nobody | {"no-stream": "problem"}
        async with Engine(nats=server.url, data="theirs") as engine:
            assert await doctor("--nats", server.url) == blind
            assert await doctor("--nats", server.url, "--data", "theirs") == {}
            async with opened("stray.sqlite"):
                assert await doctor("--nats", server.url, "--store", "stray.sqlite") == {
                    "other-store": "warning"
                }
            await refusal(engine.start("t.Missing"))
            assert await doctor("--nats", server.url) == blind | {"dead-letters": "warning"}
        async with connected(server.url, Limits(max_ingress_messages=1)) as sender:
            await sender.create_streams()
            await sender.submit("ctrlflow.cancel.a", b"")
        assert await doctor("--nats", server.url) == nobody | {"ingress-full": "problem"}


async def test_a_cluster_whose_streams_are_not_replicated(tmp_path):
    with NatsCluster(tmp_path, places=[HERE, HERE]) as cluster:
        async with connected(cluster.url) as worker:
            await worker.create_streams()
        assert (await doctor("--nats", cluster.url))["not-replicated"] == "warning"


async def test_channels_and_a_model(store, file, monkeypatch):
    channels = file.with_name("channels.toml")
    channels.write_text('[hook]\nurl = "json://127.0.0.1:9/"\nrecipients = ["ana"]')
    async with Engine(data=file.parent):
        pass
    usual = await doctor()
    assert not usual.keys() & {"channels", "channel-missing", "invalid-setting"}
    channels.unlink()
    monkeypatch.setenv("CTRLFLOW_AI_MODEL", "tiny")
    assert await doctor() == usual | {"channel-missing": "warning", "invalid-setting": "problem"}
