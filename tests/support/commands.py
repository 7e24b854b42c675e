"""Runs ctrlflow's commands: in this process where that will do, and as real processes where it will not."""

import asyncio
import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil

from ctrlflow.ops.cli.main import execute
from tests.support.nats import until
from tests.support.xnl import flow, write

STEPS = """
import asyncio, os, pathlib, subprocess, time
from ctrlflow import Fault

def note(runtime, input, config):
    with open(input["ledger"], "a") as ledger:
        ledger.write(f"{runtime.run_id} {config['name']}\\n")
    return config.get("answer", input)

async def gate(runtime, input, config):
    note(runtime, input, config)
    while not os.path.exists(input["gate"]):
        await asyncio.sleep(0.01)
    return input

async def hog_once(runtime, input, config):
    if not os.path.exists(input["gate"]):
        pathlib.Path(input["gate"]).touch()
        time.sleep(600)
    return "freed"

def echo(runtime, input, config):
    return input

def fail(runtime, input, config):
    raise Fault("no-stock", input.get("why", "Nothing is left"), retryable=False)

def noisy(runtime, input, config):
    print("from print")
    os.write(1, b"from the descriptor\\n")
    subprocess.run(["echo", "from a child"])
    runtime.log.info("from the log")
    return input

def chatty(runtime, input, config):
    print("anyone there?")
    return input
"""
WAIT = '<ExternalJob #packing { signalKind = "job" signalKey = "pack" }>'


def step(function, id=None):
    id = id or function
    return f'<Run #{id} {{ src = "vfs://./steps.py#{function}" config = {{ name = "{id}" }} }}>'


def bundle(parent, name, *statements, **details):
    """The flow t.<name>, in the folder of that name."""
    manifest = flow("\n".join(statements), name=f"t.{name}", **details)
    write(parent / name, {"manifest.xnl": manifest, "steps.py": STEPS})
    return parent / name


def write_flows(folder):
    bundle(folder, "Echo", step("echo"))
    bundle(folder, "Fail", step("fail"))
    bundle(folder, "Wait", step("echo"), WAIT, step("echo", "after"))
    bundle(folder, "Gate", step("gate"))
    bundle(folder, "Hog", step("hog_once"))
    return folder


class Ended(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def refusal(self):
        return self.code, self.json["error"]["code"]


class Commands:
    """`await cli("list")` gives --json, and `await cli.text("list")` does not."""

    def __init__(self, *reach):
        self.reach = reach

    async def __call__(self, *words):
        return await self.text("--json", *words)

    async def text(self, *words):
        stdout, stderr = io.StringIO(), io.StringIO()
        code = await asyncio.to_thread(execute, [str(word) for word in (*self.reach, *words)], stdout, stderr)
        return Ended(code, stdout.getvalue(), stderr.getvalue())


class Processes:
    """Whatever it has started is killed at the end of its `with` block."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def start(self, *words, **options):
        process = Process(self._folder / f"process-{len(self._started)}", words, options)
        self._started.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()


class Process(subprocess.Popen):
    def __init__(self, stem, words, options):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CTRLFLOW_")}
        environment = inherited | options.pop("env", {})
        with self._out.open("w") as out, self._err.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err} | options
            command = [sys.executable, "-m", "ctrlflow", *map(str, words)]
            super().__init__(command, cwd=stem.parent, env=environment, **streams)

    @property
    def printed(self):
        return self._out.read_text("utf-8")

    @property
    def logged(self):
        return self._err.read_text("utf-8")

    @property
    def family(self):
        return psutil.Process(self.pid).children(recursive=True)

    async def ready(self):
        """What `serve --json` or `worker --json` prints once it answers."""
        await until(lambda: self.printed.endswith("\n") or self.poll() is not None)
        assert self.poll() is None, self.printed + self.logged
        return json.loads(self.printed)

    async def ended(self):
        await until(lambda: self.poll() is not None)
        return Ended(self.returncode, self.printed, self.logged)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []
