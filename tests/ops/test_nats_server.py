import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import nats
import psutil
import pytest

from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ops import nats_server
from ctrlflow.ops.nats_server import own_server
from tests.support.nats import connected, eventually, free_port, read, refusal, refused_connection, until

SUBJECTS = Subjects()
PARENT = """
import asyncio, pathlib, signal, sys
from ctrlflow.definitions.subjects import Subjects
from ctrlflow.ops.nats_server import own_server

async def main():
    signal.signal(signal.SIGINT, lambda *_: print("draining", flush=True))
    async with own_server(pathlib.Path(sys.argv[1]), Subjects(), "127.0.0.1:0") as server:
        print(server.pid, server.url_for("operator"), flush=True)
        await asyncio.Future()

asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def usual_port(monkeypatch):
    """Tests keep off 4222, which may be the developer's."""
    monkeypatch.setattr(nats_server, "_USUAL_PORT", port := free_port())
    return port


@pytest.fixture
async def server(tmp_path):
    async with own_server(tmp_path, SUBJECTS, None) as server:
        yield server


@pytest.fixture
async def worker(server):
    async with connected(server.url_for("operator")) as broker:
        await broker.create_streams()
        yield broker


@pytest.fixture
async def parent(tmp_path):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PARENT, tmp_path, stdout=asyncio.subprocess.PIPE, start_new_session=True
    )
    pid, url = (await process.stdout.readline()).split()
    yield process, int(pid), url.decode()
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def start(data, listen=None):
    async with own_server(data, SUBJECTS, listen) as server:
        return server


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def test_a_restart_keeps_the_port_the_passwords_and_the_messages(tmp_path, usual_port):
    data = tmp_path / 'a "déjà" $HOME'
    with socket.create_server(("127.0.0.1", usual_port)):
        async with (
            own_server(data, SUBJECTS, None) as first,
            connected(first.url_for("operator")) as broker,
        ):
            await broker.create_streams()
            await broker.submit("ctrlflow.signal.a", b"kept")
    assert urlsplit(first.url).port != usual_port
    assert not is_running(first.pid)
    async with own_server(data, SUBJECTS, None), connected(first.url_for("operator")) as broker:
        assert (await read(broker.read_ingress(1), 1))[0].data == b"kept"


async def test_it_is_private_by_default(server, tmp_path, usual_port):
    assert server.url == f"nats://127.0.0.1:{usual_port}"
    process = psutil.Process(server.pid)
    assert {tuple(each.laddr) for each in process.net_connections()} == {("127.0.0.1", usual_port)}
    assert "refused the credentials" in (await refused_connection(server.url)).message
    password = urlsplit(server.url_for("operator")).password
    assert password not in " ".join(process.cmdline())
    files = [
        path for path in tmp_path.rglob("*") if path.is_file() and password.encode() in path.read_bytes()
    ]
    assert {path.name: path.stat().st_mode & 0o777 for path in files} == {
        "server.conf": 0o600,
        "access.json": 0o600,
        "operator.url": 0o600,
    }


async def test_two_never_share_a_store(server, tmp_path):
    assert (await refusal(start(tmp_path))).code == "data-in-use"
    assert is_running(server.pid)


@pytest.mark.parametrize("listen", ["", "4222", ":4222", "localhost", "a:b", "a:65536", "-c:1", "::1:4222"])
async def test_a_malformed_address(tmp_path, listen):
    assert "HOST:PORT" in (await refusal(start(tmp_path, listen))).message


async def test_a_taken_port_is_not_swapped_for_another(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = await refusal(start(tmp_path, f"127.0.0.1:{port}"))
    assert error.code == "cannot-listen"
    assert f"port {port} of 127.0.0.1: address already in use" in error.message
    assert (await start(tmp_path, f"127.0.0.1:{port}")).url == f"nats://127.0.0.1:{port}"


async def test_a_missing_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nats_server, "_SBIN", ())
    assert "apt install nats-server" in (await refusal(start(tmp_path))).message


async def test_unusable_files(tmp_path):
    (tmp_path / "file").touch()
    assert "Give --data a folder" in (await refusal(start(tmp_path / "file"))).message
    (tmp_path / "nats").mkdir()
    (tmp_path / "nats/access.json").write_text('{"passwords": {}}')
    assert "access.json" in (await refusal(start(tmp_path))).message


async def test_it_is_started_again_when_it_dies(server, worker):
    await worker.submit("ctrlflow.signal.a", b"before")
    for _ in range(2):
        killed = server.pid
        os.kill(killed, signal.SIGKILL)
        await until(lambda killed=killed: server.pid != killed)
        await eventually(lambda: worker.submit("ctrlflow.signal.a", b"after"))
    assert [each.data for each in await read(worker.read_ingress(1), 3)][:3] == [
        b"before",
        b"after",
        b"after",
    ]


async def test_it_dies_with_a_killed_parent(parent, tmp_path):
    process, pid, url = parent
    family = [pid, *(child.pid for child in psutil.Process(pid).children())]
    process.kill()
    await process.wait()
    assert (await start(tmp_path)).url_for("operator") == url
    await until(lambda: not any(map(is_running, family)))


async def test_ctrl_c_does_not_reach_it(parent):
    process, pid, url = parent
    assert os.getsid(pid) != os.getsid(process.pid)
    os.killpg(process.pid, signal.SIGINT)
    assert await process.stdout.readline() == b"draining\n"
    async with connected(url) as broker:
        await broker.create_streams()
    assert is_running(pid)


async def test_a_sender_may_send_and_nothing_else(server, worker):
    async with connected(server.url_for("sender")) as sender:
        await sender.submit("ctrlflow.start.a", b"x" * sender.max_payload)
        for call in (
            sender.submit(SUBJECTS.marker, b""),
            sender.submit("ctrlflow.events.run.a.completed", b""),
            sender.request("ctrlflow.api.deploy", b"", 60),
            sender.create_streams(),
            sender.subscribe(SUBJECTS.all_events, print),
            sender.subscribe("ctrlflow.signal.>", print),
        ):
            assert (await refusal(call)).code == "not-permitted"
    async with await nats.connect(server.url_for("sender")) as plain:
        assert (await plain.jetstream().publish("ctrlflow.signal.a.b", headers={"traceparent": "t"})).seq == 2
        await plain.publish("ctrlflow.cancel.a")
    assert [(each.subject, each.traceparent) for each in await read(worker.read_ingress(1), 3)] == [
        ("ctrlflow.start.a", None),
        ("ctrlflow.signal.a.b", "t"),
        ("ctrlflow.cancel.a", None),
    ]


async def test_a_watcher_may_watch_and_nothing_else(server, worker):
    heard = asyncio.Queue()
    async with connected(server.url_for("watcher")) as watcher:
        await watcher.subscribe("ctrlflow.events.run.a.>", lambda *event: heard.put_nowait(event))
        await worker.publish_events([("ctrlflow.events.run.a.started", b"1")])
        assert await heard.get() == ("ctrlflow.events.run.a.started", b"1")
        for call in (
            watcher.submit("ctrlflow.signal.a", b""),
            watcher.publish_events([("ctrlflow.events.run.a.completed", b"")]),
            watcher.request("ctrlflow.api.list", b"", 60),
            watcher.request("$JS.API.CONSUMER.CREATE.CTRLFLOW_EVENTS", b"{}", 60),
            watcher.subscribe("ctrlflow.>", print),
        ):
            assert (await refusal(call)).code == "not-permitted"


async def test_a_senders_inbox_and_reply_subject_stay_its_own(server, worker):
    asked = []

    async def answer(_, data):
        asked.append(data)
        return b"secret"

    await worker.serve("ctrlflow.api.*", answer)
    async with (
        await nats.connect(server.url_for("sender")) as sender,
        await nats.connect(server.url_for("operator")) as operator,
    ):
        inboxes = [await sender.subscribe(each) for each in ("_INBOX.>", "ctrlflow.internal.inbox.>")]
        await sender.publish("ctrlflow.signal.a", reply="ctrlflow.api.cancel")
        await sender.jetstream().publish("ctrlflow.signal.a")
        assert (await operator.request("ctrlflow.api.list", b"plain", 30)).data == b"secret"
        assert await worker.request("ctrlflow.api.list", b"ours", 30) == b"secret"
        await read(worker.read_ingress(1), 2)
        await sender.jetstream().publish("ctrlflow.signal.a")
        assert [json.loads((await inboxes[0].next_msg(30)).data)["seq"] for _ in range(2)] == [2, 3]
        assert inboxes[1].pending_msgs == 0
    assert asked == [b"plain", b"ours"]
