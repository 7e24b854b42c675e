"""`serve` and `worker`, as real processes."""

import json
import os
import signal
import subprocess
from datetime import datetime

import nkeys
import psutil
import pytest

from ctrlflow.actors.host.alarms import Alarms
from ctrlflow.ops import nats_server
from ctrlflow.ops.station import Station
from tests.support.commands import Commands, is_gone, lines_of
from tests.support.nats import NatsServer, until

GATED = json.dumps({"ledger": "ledger", "gate": "gate"})
cli = Commands()


@pytest.fixture
def serve(processes, flows):
    return lambda *words: processes.start("serve", flows, "--listen", "127.0.0.1:0", *words)


def replacements(process):
    entries = [json.loads(line) for line in process.logged.splitlines()]
    return [entry for entry in entries if entry["event"] == "Replacing a worker"]


async def new_worker(old_pid):
    while True:
        for worker in (await cli("workers")).json["workers"]:
            if worker["pid"] != old_pid:
                return worker["pid"]


async def test_a_dead_worker_is_replaced_ever_more_slowly(serve, tmp_path):
    process = serve("--json")
    [pid] = (await process.ready())["workers"]
    await cli("start", "t.Wait", "--id", "r")
    for _ in range(2):
        os.kill(pid, signal.SIGKILL)
        pid = await new_worker(pid)
    await cli("signal", "r", "job", "pack")
    assert (await cli("result", "r")).code == 0
    first, second = replacements(process)
    assert "killed by signal 9" in first["cause"]
    lived = datetime.fromisoformat(second["timestamp"]) - datetime.fromisoformat(first["timestamp"])
    assert (first["pause_s"], second["pause_s"]) == (0.1, 0.2) or lived.seconds >= 10  # which resets it


@pytest.mark.parametrize("how", ["frozen", "held by a step"])
async def test_a_stalled_worker_is_replaced(serve, how, tmp_path):
    process = serve("--json", "--lease", 2)
    stalled = psutil.Process((await process.ready())["workers"][0])
    if how == "frozen":
        (tmp_path / "gate").touch()
        stalled.suspend()
    else:
        await cli("start", "t.Hog", "--id", "r", "--input", GATED)
    await new_worker(stalled.pid)
    assert is_gone(stalled)
    assert "longer than its lease" in replacements(process)[0]["cause"]
    await cli("start", "t.Hog", "--id", "r", "--input", GATED)
    assert (await cli("result", "r")).json["output"] == "freed"


async def test_a_dead_nats_server_is_replaced_at_the_same_url(serve, tmp_path):
    process = serve("--json")
    await process.ready()
    remote = Commands("--nats", (tmp_path / ".ctrlflow/nats/operator.url").read_text().strip())
    await remote("start", "t.Wait", "--id", "r")
    [server] = [child for child in process.family if child.name() == "nats-server"]
    server.kill()
    await until(lambda: "connected to NATS again" in process.logged)
    await remote("signal", "r", "job", "pack")
    assert (await remote("result", "r")).code == 0
    assert replacements(process) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_drains_the_workers_and_leaves_no_process(serve, stop, tmp_path):
    process = serve("--json", "--grace", 60)
    await process.ready()
    family = process.family
    await cli("start", "t.Gate", "--id", "r", "--input", GATED)
    await until(lambda: lines_of(tmp_path / "ledger"))
    process.send_signal(stop)
    await until(lambda: "Draining" in process.logged)
    (tmp_path / "gate").touch()
    ended = await process.ended()
    assert (ended.code, ended.json["pid"]) == (0, process.pid)
    await until(lambda: all(map(is_gone, family)))
    assert (await cli("status", "r")).json["status"] == "completed"
    assert lines_of(tmp_path / "ledger") == ["r gate"]


async def test_killing_serve_leaves_no_orphan_and_it_starts_again_as_it_was(serve, tmp_path):
    process = serve("--json", "--workers", 2)
    before = await process.ready()
    family, password = process.family, (tmp_path / ".ctrlflow/nats/operator.url").read_text().split(":")[2]
    assert password not in process.printed + str([child.cmdline() for child in family])
    psutil.Process(before["workers"][0]).suspend()
    process.kill()
    await until(lambda: all(map(is_gone, family)))

    again = serve("--listen", before["url"].removeprefix("nats://"))
    await until(lambda: "Serving with 1 worker" in again.printed or again.poll())
    assert {before["url"], before["sender"], before["watcher"]} <= set(again.printed.split())


async def test_a_second_serve_and_a_worker_without_nats_are_turned_away(served):
    beside = Commands("--data", served["data"])
    assert (await beside("serve", "--listen", "127.0.0.1:0")).refusal == (1, "data-in-use")
    assert (await beside("worker")).refusal == (1, "store-in-use")


async def test_serve_says_how_to_install_nats_server(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(nats_server, "_SBIN", [str(tmp_path)])
    refused = await cli("serve", "--listen", "127.0.0.1:0")
    assert refused.refusal == (1, "no-nats-server")
    assert "apt install nats-server" in refused.json["error"]["message"]


async def test_serve_ends_with_the_reason_why_its_workers_cannot_start(processes, tmp_path):
    with NatsServer(tmp_path / "nats", 'authorization { token: "right" }') as server:
        url = server.url.replace("://", "://wrong@")
        ended = await processes.start("serve", "--nats", url, "--workers", 2, "--json").ended()
    assert (ended.refusal, ended.stderr) == ((1, "broker-unavailable"), "")
    assert "refused the credentials" in ended.json["error"]["message"]


async def test_the_workers_get_the_prefix_store_and_credentials_that_serve_was_given(
    processes, flows, tmp_path
):
    key = nkeys.from_seed(nkeys.encode_seed(os.urandom(32), nkeys.PREFIX_BYTE_USER))
    (tmp_path / "user.nk").write_bytes(key.seed)
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run([*request.split(), *files.split()], check=True, capture_output=True)
    config = f"""
        authorization {{ users: [{{ nkey: {key.public_key.decode()} }}] }}
        tls {{ cert_file: "../cert.pem", key_file: "../key.pem", ca_file: "../cert.pem", verify: true }}
    """
    with NatsServer(tmp_path / "nats", config) as server:
        tls = ("--tls-ca", "cert.pem", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
        reach = ("--nats", server.url, "--prefix", "shop", "--nats-nkey", "user.nk", *tls)
        await processes.start("serve", *reach, "--store", "other.sqlite", "--json").ready()
        assert (await Commands(*reach)("run", flows / "Echo", "--id", "r")).code == 0
    assert (await cli("status", "r", "--store", "other.sqlite")).json["status"] == "completed"


async def test_a_worker_drains_and_does_not_make_the_store_an_applications(processes, flows, tmp_path):
    worker = processes.start("worker", "--json", "--grace", 60)
    assert await worker.ready() == {"pid": worker.pid}
    await cli("deploy", flows)
    await cli("start", "t.Gate", "--id", "r", "--input", GATED)
    await until(lambda: lines_of(tmp_path / "ledger"))
    worker.terminate()
    await until(lambda: "Draining" in worker.logged)
    worker.terminate()  # as a service manager and a supervisor each do
    (tmp_path / "gate").touch()
    assert (await worker.ended()).code == 0
    assert (await cli("status", "r")).json["status"] == "completed"
    assert (await cli("run", flows / "Echo")).code == 0


async def test_a_worker_that_fails_exits_with_1(monkeypatch):
    async def run(_):
        await until(lambda: os.path.exists("break"))
        raise ZeroDivisionError("a fault of ours")

    async def after_it_is_ready(station):
        open("break", "w").close()
        await until_failure(station)

    until_failure = Station.until_failure
    monkeypatch.setattr(Alarms, "run", run)
    monkeypatch.setattr(Station, "until_failure", after_it_is_ready)
    ended = await cli("worker")
    assert (ended.code, ended.json) == (1, {"pid": os.getpid()})
    assert "a fault of ours" in ended.stderr
