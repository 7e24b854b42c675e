import json
import os
import time
import uuid

import pytest
import structlog

from tests.support.commands import Commands, Processes, write_flows


@pytest.fixture(autouse=True)
def undisturbed(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("CTRLFLOW_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    logging = structlog.get_config()
    yield
    structlog.configure(**logging)


@pytest.fixture(scope="session")
def flows(tmp_path_factory):
    return write_flows(tmp_path_factory.mktemp("flows"))


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def served(tmp_path_factory, flows):
    """What one `serve` with two workers printed, with its `data` folder and the `operator`'s URL."""
    folder = tmp_path_factory.mktemp("served")
    with Processes(folder) as started:
        serve = started.start("serve", flows, "--workers", 2, "--listen", "127.0.0.1:0", "--json")
        while not serve.printed.endswith("\n"):
            assert serve.poll() is None, serve.logged
            time.sleep(0.01)
        data = folder / ".ctrlflow"
        yield json.loads(serve.printed) | {
            "data": data,
            "operator": (data / "nats/operator.url").read_text().strip(),
        }


@pytest.fixture
def embedded(tmp_path):
    return Commands("--data", tmp_path / "data")


@pytest.fixture
def remote(served):
    return Commands("--nats", served["operator"])


@pytest.fixture(params=["embedded", "over NATS", "beside serve"])
async def cli(request, flows, embedded):
    """Each way in which a command reaches its runs, with the flows deployed."""
    if request.param == "embedded":
        assert (await embedded("deploy", flows)).code == 0
        return embedded
    served = request.getfixturevalue("served")
    return Commands(
        *(("--nats", served["operator"]) if request.param == "over NATS" else ("--data", served["data"]))
    )


@pytest.fixture
def id():
    return uuid.uuid4().hex[:12]
