"""The streams belong to one store, and a worker of another takes nothing from them."""

import asyncio
import shutil

import nats
import pytest

from ctrlflow import Client, CtrlflowError, Engine
from ctrlflow.ops.nats_server import own_server
from ctrlflow.ops.settings import read_settings
from ctrlflow.ops.store_copy import back_up
from ctrlflow.ports.broker import Owner
from tests.support.commands import write_flows
from tests.support.nats import NatsCluster, connected, eventually, refusal, until

INGRESS = "CTRLFLOW_INGRESS"


def owner(name, heard=None):
    return Owner(name, f"/{name}.sqlite", ([] if heard is None else heard).append)


async def run_a_worker(*flows, **options):
    async with Engine(*flows, **options):
        pass


async def test_another_store_is_refused_and_a_backup_carries_on(server, plain, tmp_path):
    real = {"data": tmp_path / "real", "nats": server.url}
    await run_a_worker(write_flows(tmp_path / "flows"), **real)
    async with Client(**real) as client:
        await client.start("t.Echo", 1, id="r")
    stray = {"data": tmp_path / "stray", "nats": server.url, "limits": {"max_ingress_messages": 7}}
    error = await refusal(run_a_worker(**stray))
    assert error.code == "other-store"
    assert all(text in error.message for text in ("real/store", "stray/store", f"stream rm {INGRESS}"))
    assert (await plain.jsm().stream_info(INGRESS)).config.max_msgs != 7
    await back_up(read_settings(real), tmp_path / "backup.sqlite")
    async with Engine(store=str(tmp_path / "backup.sqlite"), **real) as restored:
        assert (await restored.result("r")).output == 1
    await plain.jsm().delete_stream(INGRESS)
    await run_a_worker(**stray)


async def test_starting_afresh_with_our_own_server(tmp_path):
    async def serve():
        async with own_server(tmp_path, read_settings({}).subjects, "127.0.0.1:0") as server:
            await run_a_worker(data=tmp_path, nats=server.url_for("operator"))

    await serve()
    (tmp_path / "store.sqlite").unlink()
    folder = tmp_path / "nats" / "jetstream"
    assert f"delete the folder {folder}," in (await refusal(serve())).message
    shutil.rmtree(folder)
    await serve()


@pytest.mark.parametrize("made_by_hand", [False, True])
async def test_of_two_stores_that_race_one_gets_the_streams(server, plain, made_by_hand):
    if made_by_hand:
        await plain.jsm().add_stream(
            name=INGRESS, subjects=["ctrlflow.start.>"], retention="workqueue", description="theirs"
        )
    async with connected(server.url) as a, connected(server.url) as b:
        racing = a.create_streams(owner("a")), b.create_streams(owner("b"))
        outcomes = await asyncio.gather(*racing, return_exceptions=True)
    assert [error.code for error in outcomes if error] == ["other-store"]
    description = (await plain.jsm().stream_info(INGRESS)).config.description
    assert f"store {'ab'[outcomes.index(None)]}," in description
    assert description.startswith("theirs") == made_by_hand


async def take_over(plain):
    config = (await plain.jsm(timeout=30).stream_info(INGRESS)).config
    await plain.jsm(timeout=30).update_stream(config, description="ctrlflow store b, first at /b.sqlite")


async def test_a_running_worker_stops_once_the_streams_are_another_s(server, plain, tmp_path):
    with pytest.raises(CtrlflowError, match="other-store"):
        async with Engine(data=tmp_path / "data", nats=server.url) as engine:
            await take_over(plain)
            async with connected(server.url) as other:
                await eventually(lambda: other.read_ingress(1).fetch(1))
                await until(engine._station.running.done)
                assert (await refusal(other.request("ctrlflow.api.list", b"{}", 5))).code == "no-worker"


async def test_a_reader_on_a_cluster_gives_way_too(tmp_path):
    heard = []
    with NatsCluster(tmp_path) as cluster:
        async with connected(cluster.url) as a, await nats.connect(cluster.nodes[1].url) as plain:
            await a.create_streams(owner("a", heard))
            await take_over(plain)
            await a.submit("ctrlflow.signal.r", b"")
            assert heard == [await refusal(a.read_ingress(1).fetch(1))]


async def test_streams_that_are_made_again_have_their_owner_again(server, plain):
    async with connected(server.url) as a, connected(server.url) as b:
        await a.create_streams(owner("a"))
        await plain.jsm().delete_stream(INGRESS)
        await a.submit("ctrlflow.signal.r", b"")
        assert (await refusal(b.create_streams(owner("b")))).code == "other-store"
