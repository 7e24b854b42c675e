"""Steps that really kill or hang real worker processes."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager

import psutil
import pytest

from ctrlflow import Client
from ctrlflow.actors.effects.desk import Desks
from ctrlflow.actors.run.catalog import Flow
from ctrlflow.actors.run.commands import Ambit, Identity, Invoke
from ctrlflow.actors.run.logic import Callee
from ctrlflow.definitions.loading import load
from ctrlflow.definitions.plan import Code
from ctrlflow.definitions.values import Value, decode, encode
from ctrlflow.ops.isolation import pool
from ctrlflow.ops.settings import read_settings
from ctrlflow.ports.tether import Tethered
from tests.support.nats import NatsServer, eventually, until
from tests.support.xnl import flow, instant, write

# A step leaves a line in the file named for its run, and then waits for the file that its input names.
STEPS = """
import asyncio, ctypes, os, resource, signal, time
from ctrlflow import Verdict

def arrive(runtime, path):
    with open(os.path.join(os.path.dirname(path), runtime.run_id), "a") as ledger:
        print(os.getpid(), file=ledger)

async def patient(runtime, input, config):
    arrive(runtime, input)
    while not os.path.exists(input):
        await asyncio.sleep(0.02)
    return "unharmed"

def patient_plain(runtime, input, config):
    print("Working on", runtime.run_id)
    return asyncio.run(patient(runtime, input, config))

async def tells_the_time(runtime, input, config):
    return runtime.now.year

async def exits(runtime, input, config):
    await patient(runtime, input, config)
    os._exit(3)

def kills(runtime, input, config):
    patient_plain(runtime, input, config)
    os.kill(os.getpid(), signal.SIGKILL)

def segfaults(runtime, input, config):
    patient_plain(runtime, input, config)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)

async def holds_the_loop(runtime, input, config):
    await patient(runtime, input, config)
    time.sleep(3600)

def holds_the_gil(runtime, input, config):
    patient_plain(runtime, input, config)
    ctypes.PyDLL(None).sleep(3600)

def files(runtime, input, config):
    made = runtime.create_entity("bug", "ticket", {"title": "It leaks"})
    sent = runtime.send_notification("tell", "ops", "leak", "It leaks")
    runtime.ingest_to_collection("notes", "k", "It leaks")
    found = runtime.search_collection("notes", "leaks")
    return [made["action"], sent["action"], found[0]["key"], runtime.step("s", 0, os.getpid)]

async def exits_in_its_turn(runtime, input, config):
    def act(verdict):
        return os._exit(3) if os.path.exists(input) else verdict.of

    return await runtime.once("o", 0, decide=lambda: Verdict("token", runtime.run_id), act=act)

async def slow_in_its_turn(runtime, input, config):
    def act():
        patient_plain(runtime, input, config)
        return runtime.run_id

    return await runtime.step("slow", 0, act)

async def exits_once(runtime, input, config):
    if not os.path.exists(input):
        open(input, "w").close()
        os._exit(3)
"""
FUNCTIONS = ("patient", "patient_plain", "exits", "kills", "segfaults", "holds_the_loop", "holds_the_gil")


@pytest.fixture
def flows(tmp_path):
    def step(name):
        return f'<Retry #r {{ maxAttempts = 5 }} [ <Run #a {{ src = "vfs://./steps.py#{name}" }}> ]>'

    files = {f"{name}.xnl": flow(step(name), name=f"t.{name}") for name in (*FUNCTIONS, "exits_once")}
    files["kills.xnl"] = instant(step("kills"), name="t.kills")
    write(tmp_path / "flows", {"steps.py": STEPS, **files})
    return tmp_path / "flows"


@asynccontextmanager
async def serving(flows, lease):
    with NatsServer(flows.parent / "nats") as server:
        options = ["--nats", server.url, "--data", str(flows.parent / "data"), "--lease", str(lease)]
        async with (
            Tethered([sys.executable, "-m", "ctrlflow", "serve", str(flows), *options]),
            Client(nats=server.url) as client,
        ):
            yield client


def pids(ledger):
    return ledger.read_text().split() if ledger.exists() else []


@pytest.mark.parametrize(
    ("lease", "guilty"),
    [
        (20, {"exits": "status 3", "kills": f"status -{signal.SIGKILL}", "segfaults": f"-{signal.SIGSEGV}"}),
        (2, {"holds_the_loop": "stalled a process", "holds_the_gil": "stalled a process"}),
    ],
    ids=["dies", "hangs"],
)
async def test_the_guilty_steps_fail_and_their_slow_neighbours_complete(tmp_path, flows, lease, guilty):
    strike, finish = tmp_path / "strike", tmp_path / "finish"
    awaited = dict.fromkeys(guilty, strike) | dict.fromkeys(["patient", "patient_plain"], finish)
    async with serving(flows, lease) as client:
        for name, file in awaited.items():
            await eventually(lambda name=name, file=file: client.start(f"t.{name}", str(file), id=name))
        await until(lambda: all(pids(tmp_path / name) for name in awaited))
        strike.touch()
        for name, evidence in guilty.items():
            fault = (await client.result(name)).fault
            assert (fault["code"], fault["retryable"], fault["path"]) == ("step-crash-loop", False, "r@1/a")
            assert name in fault["message"] and evidence in fault["message"]
        finish.touch()
        for name in ("patient", "patient_plain"):
            assert (await client.result(name)).output == "unharmed"


# Its steps cannot leave its process. It starts the runs that it is told to, and prints how each one ended.
APPLICATION = """
import asyncio, os, sys
from pathlib import Path
from ctrlflow import Engine
from ctrlflow.actors.run import trials

async def main(folder, alone_s, *runs):
    trials._ALONE_S = float(alone_s)
    async with Engine(folder / "flows", data=folder / "data", services=object()) as engine:
        for id, flow, input in map(str.split, runs):
            (folder / id).touch()
            run = await engine.start(flow, str(folder / input), id=id)
            while input == "never" and str(os.getpid()) not in (folder / id).read_text() and not run.ended:
                run = await engine.result(id, timeout=0.02)
        ended = [await engine.result(run.split()[0]) for run in runs]
    (folder / "outcomes").write_text(" ".join(run.output or run.fault["code"] for run in ended))

asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
"""


async def live_once(folder, alone_s, *runs):
    """The application's exit status."""
    async with Tethered([sys.executable, "-c", APPLICATION, str(folder), str(alone_s), *runs]) as application:
        return await application.process.wait()


async def test_an_application_with_services_finds_the_guilty_step_in_its_own_process(tmp_path, flows):
    runs = ["innocent t.patient finish", "guilty t.exits strike"]
    (tmp_path / "strike").touch()
    statuses = [await live_once(tmp_path, 60, *runs) for _ in range(2)]
    (tmp_path / "finish").touch()
    statuses += [await live_once(tmp_path, 60, *runs) for _ in range(3)]
    assert statuses == [3, 3, 3, 3, 0]
    assert (tmp_path / "outcomes").read_text() == "unharmed step-crash-loop"


async def test_a_slow_suspect_is_not_blamed_for_the_deaths_that_newer_steps_cause(tmp_path, flows):
    innocent = "innocent t.patient never"
    for n in range(5):
        assert await live_once(tmp_path, 0.01, innocent, f"killer{n} t.exits_once struck{n}") == 3
    (tmp_path / "never").touch()
    assert await live_once(tmp_path, 0.01, innocent) == 0
    assert (tmp_path / "outcomes").read_text() == "unharmed"


@pytest.fixture
async def isolation(world):
    """Its steps reach the store through the world's worker, which outlives them."""
    await world.boot()
    station = world.engine._station
    desks = Desks(station.around)
    desks.current_host = station._current_host
    isolation = pool.Isolation(read_settings({"data": world.folder / "data"}), desks)
    yield isolation
    await isolation.close()
    desks.clerk.close()


@pytest.fixture
async def suspect(tmp_path, flows, isolation):
    """Calls a function of STEPS as a worker does once two others have died with it."""
    (revision,) = load([flows / "patient.xnl"]).revisions

    def call(run, function, file, **more):
        code = Code(revision.plan.body[0].body[0].src.file, function)
        input = Value(encode(str(tmp_path / file)))
        command = Invoke(Identity(run, run, 0, scope="job"), "", Callee(code, "a"), input, {}, 0, 2, **more)
        return asyncio.create_task(isolation.call(command, Flow(revision.content_hash(), revision), code))

    return call


async def test_a_suspect_sees_the_engines_clock(suspect):
    in_2100 = 4_110_000_000_000
    assert (await suspect("a", "tells_the_time", "x", now=lambda: in_2100)).value.json == b"2100"


async def test_a_stopped_suspect_inside_an_ensure_ends_only_with_its_thread(tmp_path, suspect):
    stopped = suspect("a", "patient_plain", "finish", ambit=Ambit(("e",), 30_000))
    await until((tmp_path / "a").exists)
    stopped.cancel()
    await suspect("b", "tells_the_time", "x")  # which takes as long as starting a process
    assert not stopped.done()
    (tmp_path / "finish").touch()
    with pytest.raises(asyncio.CancelledError):
        await stopped


async def test_a_crowd_of_slow_suspects_all_run_at_once_while_the_guilty_one_is_found(
    tmp_path, suspect, monkeypatch
):
    monkeypatch.setattr("ctrlflow.ports.runners.quarantine._MOST_ALONE", 1)
    innocents = [suspect(f"innocent{n}", "patient", "finish") for n in range(6)]
    (tmp_path / "strike").touch()
    assert (await suspect("guilty", "exits", "strike")).code == "step-crash-loop"
    ledgers = [tmp_path / f"innocent{n}" for n in range(6)]
    await until(lambda: all(pids(ledger) and psutil.pid_exists(int(pids(ledger)[-1])) for ledger in ledgers))
    (tmp_path / "finish").touch()
    assert [(await innocent).value.json for innocent in innocents] == [b'"unharmed"'] * 6


async def test_the_subprocess_of_a_cancelled_suspect_ends_even_if_its_thread_goes_on(tmp_path, suspect):
    call = suspect("unwanted", "patient_plain", "never")
    await until(lambda: pids(tmp_path / "unwanted"))
    call.cancel()
    await until(lambda: not psutil.pid_exists(int(pids(tmp_path / "unwanted")[0])))


async def test_what_a_suspect_prints_is_kept_and_stays_out_of_the_workers_stdout(tmp_path, suspect, capfd):
    (tmp_path / "finish").touch()
    await suspect("chatty", "patient_plain", "finish")
    assert capfd.readouterr() == ("", "Working on chatty\n")


async def test_a_cancelled_suspect_keeps_its_turn_at_a_site_while_its_thread_goes_on(tmp_path, suspect):
    first = suspect("a", "slow_in_its_turn", "finish")
    await until(lambda: pids(tmp_path / "a"))
    first.cancel()
    await asyncio.wait([first])
    second = suspect("b", "slow_in_its_turn", "finish")
    await suspect("c", "tells_the_time", "x")  # which takes as long as starting a process
    (tmp_path / "finish").touch()
    assert ((await second).value.json, pids(tmp_path / "b")) == (b'"a"', [])


async def test_a_suspect_uses_effects_from_its_subprocess(world, suspect):
    first, second = [decode((await suspect(run, "files", "x")).value.json) for run in "ab"]
    assert (first[:3], second) == (["created", "sent", "k"], ["skipped", "skipped", *first[2:]])
    assert first[3] != psutil.Process().pid
    assert [each["run"] async for each in world.engine.entities()] == ["a"]
    assert [each["run"] async for each in world.engine.notifications()] == ["a"]


async def test_a_suspect_that_dies_in_its_turn_at_a_site_leaves_its_verdict_and_no_claim(tmp_path, suspect):
    (tmp_path / "strike").touch()
    assert (await suspect("guilty", "exits_in_its_turn", "strike")).code == "step-crash-loop"
    assert (await suspect("next", "exits_in_its_turn", "never")).value.json == b'"guilty"'
