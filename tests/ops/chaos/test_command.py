"""The short form of the chaos command, with real processes."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.commands import is_gone
from tests.support.nats import until

COMMAND = [sys.executable, "-m", "ctrlflow.ops.chaos", "--json", "--seed", "1"]
CAN_ISOLATE = bool(shutil.which("ip")) and subprocess.run(["unshare", "-mn", "true"]).returncode == 0
needs_namespaces = pytest.mark.skipif(not CAN_ISOLATE, reason="making namespaces needs root and iproute2")
pytestmark = pytest.mark.timeout(300)


def chaos(faults, *options, status=0, under=()):
    """Each of the faults once."""
    counts = ["--runs", str(60 * len(faults)), "--faults", str(len(faults)), "--only", *faults]
    done = subprocess.run([*under, *COMMAND, *counts, *options], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def survives(faults, *options):
    report = chaos(faults, *options)
    assert report["faults"] == dict.fromkeys(faults, 1)
    assert report["violations"] == {}
    assert report["runsCompleted"] == 60 * len(faults)
    assert report["messagesRepeated"] > 0
    reviews = 12 * len(faults)
    assert (report["reviews"], report["firings"]) == (reviews, 2 * reviews)
    assert report["tasksDecided"] + report["tasksTimedOut"] == 2 * reviews
    assert report["redeploys"] > 0
    return report


@pytest.mark.parametrize(("store", "more"), [("sqlite", []), ("postgres", ["restart-database"])])
def test_killed_frozen_and_drained_processes(store, more):
    faults = ["kill-worker", "freeze-worker", "drain-and-join", "kill-nats", "crash-database", *more]
    survives(faults, "--store", store, "--nodes", "1", "--lease", "2")


@needs_namespaces
@pytest.mark.parametrize(("store", "fault"), [("sqlite", "lose-nats-node"), ("postgres", "partition")])
def test_a_full_disk_and_a_broken_cluster(store, fault):
    survives(["fill-disk", fault], "--store", store, "--lease", "2")


def test_every_committed_run_outlives_the_brokers_disk():
    report = chaos(["wipe-broker"], "--nodes", "1")
    assert report["violations"] == {}
    assert report["reviews"] == 12
    assert 0 < report["startsLost"] == 60 - report["runsCompleted"] < 60


def test_without_privileges_it_says_what_it_could_not_do():
    under = ["setpriv", "--bounding-set=-sys_admin"] if os.geteuid() == 0 else []
    report = chaos(["kill-nats", "partition"], "--nodes", "1", status=3, under=under)
    assert (report["verdict"], report["faults"]) == ("incomplete", {"kill-nats": 2})
    assert "needs" in report["notDone"]["partition"]


@needs_namespaces
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130)])
async def test_stopped_in_the_background_it_leaves_no_process_host_or_mount(tmp_path, stop, status):
    def machine():
        shown = [
            subprocess.check_output(["ip", *words]) for words in (["netns"], ["-brief", "link"], ["route"])
        ]
        return shown, {mount.mountpoint for mount in psutil.disk_partitions(all=True)}

    before = machine()
    deaf = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]  # as a script's `&` starts it
    command = await asyncio.create_subprocess_exec(
        *deaf, *COMMAND, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    try:
        await until(lambda: len(list(tmp_path.glob("*/logs/*.log"))) == 3)
        children = psutil.Process(command.pid).children(recursive=True)
        assert len(children) >= 5
    finally:
        command.send_signal(stop)
        await command.wait()
    assert command.returncode == status
    await until(lambda: all(map(is_gone, children)))
    assert machine() == before


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--runs", "0"], "from 1 to"),
        (["--runs", "20"], "at least 10 --runs"),
        (["--only", "restart-database"], "another --store"),
    ],
)
def test_wrong_usage(options, remedy):
    done = subprocess.run([*COMMAND, *options], capture_output=True, text=True)
    assert done.returncode == 2
    assert remedy in done.stderr
