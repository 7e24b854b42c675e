import asyncio
import json
import random

import pytest

from tests.support.nats import eventually, read

STREAM = "CTRLFLOW_INGRESS"


async def consumer(plain):
    (info,) = await plain.jsm().consumers_info(STREAM)
    return info.name


async def send(broker, *bodies):
    for body in bodies:
        await broker.submit("ctrlflow.signal.a", body)


@pytest.mark.parametrize("later", [[], [b"2"]], ids=["the last", "one in the middle"])
async def test_a_lost_delivery_is_not_passed_over(worker, plain, later):
    reader = worker.read_ingress(1)
    assert await reader.fetch(1) == []
    name = await consumer(plain)
    while (await plain.jsm().consumer_info(STREAM, name)).num_waiting:
        pass
    await send(worker, b"1", *later)
    elsewhere = await plain.subscribe("elsewhere")
    await plain.publish(f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{name}", b"1", reply="elsewhere")
    assert (await elsewhere.next_msg(30)).data == b"1"
    assert [each.data for each in await read(reader, 1 + len(later))] == [b"1", *later]
    assert await consumer(plain) != name


@pytest.mark.parametrize("deleted", ["consumer", "stream"])
async def test_reading_goes_on_after_a_deletion(worker, plain, deleted):
    reader = worker.read_ingress(1)
    await send(worker, b"1")
    await read(reader, 1)
    if deleted == "stream":
        await plain.jsm().delete_stream(STREAM)
    else:
        await plain.jsm().delete_consumer(STREAM, await consumer(plain))
    await send(worker, b"2")
    expected = [b"2"] if deleted == "stream" else [b"1", b"2"]
    assert [each.data for each in await read(reader, len(expected))] == expected


async def test_order_holds_through_kills_of_the_server(server, worker):
    chance, reader, firsts = random.Random(1), worker.read_ingress(1), {}

    async def sending():
        for number in range(600):
            await eventually(lambda number=number: send(worker, b"%d" % number))

    sender = asyncio.create_task(sending())
    kills = [100, 250, 400]
    while len(firsts) < 600:
        batch = await read(reader, 1, limit=chance.randint(1, 20))
        firsts.update({int(each.data): None for each in batch})
        await reader.ack([each for each in batch if chance.random() < 0.8])
        if kills and len(firsts) > kills[0]:
            del kills[0]
            server.kill()
            server.start()
    await sender
    assert list(firsts) == list(range(600))


async def test_a_backlog_larger_than_the_servers_buffer_needs_one_consumer(server, worker, plain):
    for _ in range(80):
        await send(worker, b"x" * worker.max_payload)
    reader = worker.read_ingress(1)
    got = await reader.fetch(1000)
    name = await consumer(plain)
    assert (await plain.jsm().consumer_info(STREAM, name)).num_pending >= 70
    got += await read(reader, 80 - len(got), limit=1000)
    assert [each.sequence for each in got] == list(range(1, 81))
    assert await consumer(plain) == name


async def test_odd_subjects_and_headers_block_nothing(server, worker):
    def with_headers(headers):
        return b"HPUB ctrlflow.signal.h %d %d\r\n%b\r\n" % (len(headers), len(headers), headers)

    replies, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(b"CONNECT %b\r\n" % json.dumps({"verbose": False, "headers": True}).encode())
    for id in (b"caf\xe9", b"a\x0cb", b"x" * 4050):
        writer.write(b"PUB ctrlflow.signal.%b 0\r\n\r\n" % id)
    for headers in (b"NATS/1.0", b"NATS/1.0 408 \xff\r\n\r\n", b"NATS/1.0\r\nTraceParent: 00-ab\r\n\r\n"):
        writer.write(with_headers(headers))
    writer.write(b"PING\r\n")
    await replies.readuntil(b"PONG")
    writer.close()
    got = await read(worker.read_ingress(1), 6)
    assert [(each.subject.removeprefix("ctrlflow.signal."), each.traceparent) for each in got] == [
        ("caf%E9", None),
        ("a\x0cb", None),
        ("x" * 4050, None),
        ("h", None),
        ("h", None),
        ("h", "00-ab"),
    ]
