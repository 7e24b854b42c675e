"""Calls a revision's scripts in one long-lived Deno process, and again if that is lost."""

import asyncio
import os
from functools import partial
from pathlib import Path
from typing import Any

from deno import find_deno_bin

from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.plan import Code
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.values import encode
from ctrlflow.ports.runner import CodeRunner, Function
from ctrlflow.ports.runners.deno.call import Call, Ended, Target
from ctrlflow.ports.runners.deno.linking import linked
from ctrlflow.ports.runners.deno.process import Deno
from ctrlflow.ports.runners.once import Once
from ctrlflow.ports.runners.quarantine import Quarantine
from ctrlflow.ports.runners.revision_files import write_revision

_HOST = Path(__file__).with_name("host") / "main.ts"
# No file around the worker may change how a revision runs.
_FLAGS = ("--allow-all", "--no-check", "--no-config", "--no-lock", "--node-modules-dir=none", "--quiet")
_ENVIRONMENT = {"DENO_NO_UPDATE_CHECK": "1", "DENO_NO_PACKAGE_JSON": "1", "NO_COLOR": "1"}
_DEATHS_TO_SUSPECT = 2
_SUSPECTS_IDLE_S = 2.0


class DenoRunner:
    def __init__(self, data: Path, limits: Limits, host: Path | None, python: CodeRunner) -> None:
        """`python` describes the errors of the host's effects."""
        self._cache = (data / "deno" / "code").resolve()
        self._python = python
        setup = {
            "code": self._cache.as_uri(),
            "host": host and host.as_uri(),
            "depth": limits.max_value_depth,
            "bytes": limits.max_value_bytes,
        }
        command = [find_deno_bin(), "run", *_FLAGS, "--sloppy-imports", str(_HOST), encode(setup).decode()]
        environment = {"DENO_DIR": str(self._cache.with_name("cache")), **os.environ, **_ENVIRONMENT}
        self._start = partial(Deno, command, environment, limits.max_blocked_ms / 1000)
        self._process: Deno | None = None
        self._quarantine = Quarantine(partial(self._start, _SUSPECTS_IDLE_S))
        self._folders = Once[Path]()
        self._functions: dict[tuple[str, str, str, bool], Function] = {}
        self._closed = False

    async def load(self, revision_id: str, revision: Revision, code: Code) -> Function:
        """The module is imported by its first call."""
        key = (revision_id, code.file, code.export, code.drops_result)
        if key not in self._functions:
            folder = await self._folders.get(
                revision_id, asyncio.to_thread, self._write, revision_id, revision
            )
            target = Target.of(folder, code, revision.plan)
            self._functions[key] = partial(self._call, target)
        return self._functions[key]

    async def close(self) -> None:
        self._closed = True
        self._folders.clear()
        if self._process:
            self._process.life.cancel()
            await asyncio.wait([self._process.life])
        await self._quarantine.close()

    def _write(self, revision_id: str, revision: Revision) -> Path:
        return write_revision(self._cache, revision_id, linked(revision))

    async def _call(self, target: Target, runtime: Any, input: object, config: object) -> object:
        async def attempt(process: Deno) -> Ended | str:
            outcome = await process.call(Call(target, runtime, self._python), input, config)
            if isinstance(outcome, str):
                runtime._begin_again()
            return outcome

        for _ in range(_DEATHS_TO_SUSPECT):
            process = self._process if self._process and self._process.open else self._replace_process()
            if not isinstance(outcome := await attempt(process), str):
                return outcome.unwrap(runtime)
            if process.stalled:  # to try it there again would hold up every other call again
                break
        verdict: Ended | str = await self._quarantine.call(attempt)
        if isinstance(verdict, str):
            message = (
                f"{target.export} was under way when its Deno process was lost, and then a process of its "
                f"own {verdict}. Look in it for an endless loop, a long synchronous call or runaway memory."
            )
            raise Fault("step-crash-loop", message, retryable=False)
        return verdict.unwrap(runtime)

    def _replace_process(self) -> Deno:
        if self._closed:
            raise Fault("worker-stopped", "The worker has stopped.")
        self._process = self._start(None)
        return self._process
