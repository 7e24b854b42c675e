"""The CodeRunner that a worker has: each file goes to the runner of its language."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.plan import Code
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.script_imports import INSTALL_TS, SCRIPTS, has_extra
from ctrlflow.ports.runner import ForeignError, Function
from ctrlflow.ports.runners.python import PythonRunner

if TYPE_CHECKING:
    from ctrlflow.ports.runners.deno import DenoRunner


class Runners:
    def __init__(self, data: Path, limits: Limits, ts_host: Path | None = None) -> None:
        self._data = data
        self._limits = limits
        self._ts_host = ts_host
        self._python = PythonRunner(data / "code", limits)
        self._deno: DenoRunner | None = None

    def load(self, revision_id: str, revision: Revision, code: Code) -> Coroutine[Any, Any, Function]:
        runner = (self._deno or self._open_deno(code)) if code.file.endswith(SCRIPTS) else self._python
        return runner.load(revision_id, revision, code)

    def adopt(self, effect: Callable[[Any, Any, Any], object]) -> Function:
        return self._python.adopt(effect)

    def describe(self, error: BaseException) -> str:
        return error.stack if isinstance(error, ForeignError) else self._python.describe(error)

    async def close(self) -> None:
        self._python.close()
        if self._deno:
            await self._deno.close()

    def _open_deno(self, code: Code) -> "DenoRunner":
        if not has_extra():
            message = f"{code.file} needs the extra ts, which this worker lacks. {INSTALL_TS}"
            raise Fault("runtime-capability-unavailable", message, retryable=False)
        from ctrlflow.ports.runners.deno import DenoRunner

        self._deno = DenoRunner(self._data, self._limits, self._ts_host, self._python)
        return self._deno
