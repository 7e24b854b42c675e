import asyncio
import json

import pytest

from ctrlflow.definitions.limits import MIB
from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers import serving
from ctrlflow.ports.brokers.nats import requests
from tests.support.nats import NatsServer, connected


async def repeat(_, data):
    return b"x" * int(data)


async def test_a_plain_client_gets_what_fits_and_an_error_otherwise(worker, plain):
    await worker.serve("api", repeat)
    reply = await plain.request("api", b"%d" % worker.max_payload, 30)
    assert (len(reply.data), reply.headers) == (worker.max_payload, None)
    reply = await plain.request("api", b"%d" % (2 * MIB), 30)
    assert json.loads(reply.data)["error"]["code"] == "value-too-large"


async def test_a_plain_client_cannot_cost_the_worker_its_connection(worker, plain):
    heard = asyncio.Queue()

    async def answer(_, data):
        heard.put_nowait(len(data))
        return b"x" * 100_000

    await worker.serve("a", answer)
    await plain.publish("a", b"", reply="r" * 4090)
    await plain.publish("a", b"1")
    await plain.request("a", b"x" * plain.max_payload, 30)
    for size in ("-1", "²", "9" * 5000, "1"):
        assert len((await plain.request("a", b"22", 30, headers={"Ctrlflow-Size": size})).data) == 100_000
    assert [heard.get_nowait() for _ in range(7)] == [0, 1, MIB, 2, 2, 2, 2]


async def test_an_abandoned_upload_is_not_acted_on_and_frees_its_place(worker, plain, monkeypatch):
    monkeypatch.setattr(requests, "CHUNK_TIMEOUT_S", 0.05)
    monkeypatch.setattr(serving, "MAX_REQUESTS", 1)
    asked = []

    async def answer(_, data):
        asked.append(data)
        return b"done"

    await worker.serve("api", answer)
    assert (await plain.request("api", b"half", 30, headers={"Ctrlflow-Size": "8"})).reply
    while await worker.request("api", b"whole", 30) != b"done":
        await asyncio.sleep(0.01)
    assert asked == [b"whole"]


@pytest.mark.parametrize(
    "first", [(b"", None), (b"half", {"Ctrlflow-Size": "8"})], ids=["upload", "download"]
)
async def test_a_worker_that_goes_in_mid_transfer_fails_the_request(worker, plain, first):
    async def begin(message):
        await plain.publish(message.reply, first[0], reply="gone", headers=first[1])

    await plain.subscribe("api", cb=begin)
    await plain.flush()
    await plain.flush()
    with pytest.raises(BrokerUnavailable, match="went away"):
        await worker.request("api", b"x" * 2 * MIB, 600)


async def test_chunks_follow_the_servers_message_size(tmp_path):
    async def reverse(_, data):
        return data[::-1]

    body = bytes(range(256)) * 1000
    with NatsServer(tmp_path, "max_payload: 8192") as server:
        async with connected(server.url) as broker:
            await broker.serve("api", reverse)
            assert await broker.request("api", body, 60) == body[::-1]
