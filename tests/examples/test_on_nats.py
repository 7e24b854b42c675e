"""The examples with a real provider, nats-server and workers."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import psutil
import pytest

from examples.provider.books import CONCURRENCY, RATE
from examples.provider.client import post
from tests.support.commands import is_gone
from tests.support.pages import ROOT, follow

ORDER = {"sku": "kettle", "cents": 3490, "address": "here"}
DONE = ["reserve", "charge", "ship"]
UNDONE = ["recall", "refund", "release"]
PAID_BACK = ["reserve", "charge", "refund", "release"]
FATES = {  # the requests after which to kill, then the status and the ledger
    "plain": (DONE, "completed", DONE),
    "declined": (PAID_BACK, "failed", PAID_BACK),
    "undeliverable": (DONE + UNDONE, "failed", PAID_BACK),
    "cancelled": (UNDONE, "cancelled", DONE + UNDONE),
}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary folders go."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.fixture
def staging(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    for name in [name for name in os.environ if name.startswith("CTRLFLOW_")]:
        monkeypatch.delenv(name)
    return import_module("provider.stage")


@pytest.mark.timeout(200)
async def test_the_page_does_as_it_says_and_leaves_no_file(tmp_path, scratch):
    commands = await follow("docs/examples.md", tmp_path)
    assert commands == [f"examples/run {name}" for name in ("saga", "batch", "subscription")]
    assert list(scratch.iterdir()) == []
    files = [{path.relative_to(root) for path in root.glob("examples/**/*")} for root in (tmp_path, ROOT)]
    assert files[0] <= files[1]

    batch = (tmp_path / ".2.output").read_text()
    assert int(re.search(r"in a second: at most (\d+)", batch)[1]) <= RATE
    early, doubled, overtaken = map(int, re.findall(r"\d+", batch.splitlines()[-1]))
    assert min(early, doubled, overtaken) > 50


def test_the_saga_outlives_a_kill_after_each_request(staging, scratch):
    orders = {f"{fate}-{request}": (fate, request) for fate in FATES for request in FATES[fate][0]}
    cancelled = [id for id, (fate, _) in orders.items() if fate == "cancelled"]
    others = set(psutil.Process().children(recursive=True))
    with staging.staged("saga") as stage:
        for id in cancelled:
            stage.provider("hang", reference=id, request="ship")
        for id, (fate, request) in orders.items():
            stage.provider("hang", reference=id, request=request)
            stage.provider("decline", card=id, charges=[1] if fate == "declined" else [])
            address = "nowhere" if fate == "undeliverable" else "here"
            stage.client.start("shop.OrderSaga", ORDER | {"card": id, "address": address}, id=id)
        stage.provider_when(lambda record: all([id, "ship"] in record["hanging"] for id in cancelled))
        for id in cancelled:
            stage.client.cancel(id)
        callers = stage.provider_when(lambda r: len(r["hanging"]) == len(orders) + len(cancelled))["callers"]
        started = set(psutil.Process().children(recursive=True)) - others
        stage.kill_workers()
        statuses = {id: stage.client.result(id, timeout=60).status for id in orders}
        record = stage.provider()
        started |= set(psutil.Process().children(recursive=True)) - others

    assert record["callers"] > callers
    for id, (fate, _) in orders.items():
        ledger = [entry["verb"] for entry in record["ledger"] if entry["reference"] == id]
        assert (id, statuses[id], ledger) == (id, *FATES[fate][1:])
    assert [process for process in psutil.wait_procs(started, timeout=1)[1] if not is_gone(process)] == []
    assert list(scratch.iterdir()) == []


def test_the_provider_turns_a_crowd_away_and_records_it(staging):
    def scan(number):
        return post(url, "scan", {"reference": "", "text": "", "address": "nowhere"}, str(number))

    with staging.running(["-B", "-m", "provider.server"]) as (_, url), ThreadPoolExecutor(30) as crowd:
        refusals = [body for status, body in crowd.map(scan, range(30)) if status == 429]
        record = post(url, "control/record", {})[1]
    assert (record["turnedAway"], refusals[0]["retryAfterMs"]) == (len(refusals), 1000)
    assert record["mostAtOnce"] > CONCURRENCY


def test_a_wrong_name_gets_the_right_ones():
    ended = subprocess.run([ROOT / "examples/run", "order"], capture_output=True, text=True)
    assert ended.returncode == 2 and "saga|batch|subscription" in ended.stderr
