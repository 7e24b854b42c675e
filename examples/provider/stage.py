"""Starts the provider, a nats-server and two workers in a temporary folder, and clears them all away."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from provider.client import post

from ctrlflow import BlockingClient, CtrlflowError

EXAMPLES = Path(__file__).parents[1]


class Stage:
    def __init__(self, client, provider_url, worker_pids):
        self.client = client
        self._provider_url = provider_url
        self._worker_pids = worker_pids

    def provider(self, verb="record", **request):
        """Tell the provider how to behave. Gives its record of what has happened."""
        return post(self._provider_url, f"control/{verb}", request)[1]

    def provider_when(self, condition):
        """Its record, once the condition is true of that."""
        deadline = time.monotonic() + 60
        while not condition(record := self.provider()):
            if time.monotonic() > deadline:
                raise TimeoutError("The provider did not get there in a minute.")
            time.sleep(0.05)
        return record

    def kill_workers(self):
        """`kill -9` of both. Returns once one that `serve` put in their place answers."""
        pids, self._worker_pids = self._worker_pids, None  # a second kill could hit a stranger
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for _ in range(600):
            time.sleep(0.1)
            with suppress(CtrlflowError):
                next(self.client.list(), None)
                return
        raise TimeoutError("No new worker answered in a minute.")


@contextmanager
def staged(bundle):
    for name in [name for name in os.environ if name.startswith("CTRLFLOW_")]:
        del os.environ[name]  # so that no deployment of yours is touched
    with ExitStack() as stack:
        for stop in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, stop, signal.signal(stop, lambda number, _: sys.exit(128 + number)))
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctrlflow-example-")))
        provider, url = stack.enter_context(running(["-B", "-m", "provider.server"]))
        serve = ["serve", bundle, "--data", data, "--workers=2", "--listen=127.0.0.1:0", "--grace=0"]
        _, said = stack.enter_context(running(["-m", "ctrlflow", *serve, "--json", "--log-level=error"], url))
        stack.callback(provider.terminate)  # before its NATS goes
        if "error" in (served := json.loads(said)):
            sys.exit(served["error"]["message"])
        client = stack.enter_context(BlockingClient(nats=(data / "nats/operator.url").read_text().strip()))
        stage = Stage(client, url, served["workers"])
        stage.provider("connect", url=served["sender"])
        yield stage


@contextmanager
def running(arguments, provider_url=""):
    """Gives a Python process, and the first line that it prints."""
    environment = os.environ | {"PROVIDER_URL": provider_url}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], cwd=EXAMPLES, env=environment, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()
