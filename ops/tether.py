"""A child process that cannot outlive this one, however either of them ends or hangs."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

# The shell becomes the command, and leaves a watcher on a pipe that only we can write to. When the pipe
# closes, the watcher kills the process group, with whatever the command has started.
_TIED_TO_STDIN = 'exec 3<&0; (trap "" TERM INT; read _ <&3; kill -9 0) >&- 2>&- & exec "$@" </dev/null 3<&-'


class Tethered:
    """In a session of its own, so that the terminal's Ctrl-C reaches only us."""

    process: asyncio.subprocess.Process

    def __init__(
        self, command: Sequence[str], *, pass_fds: Sequence[int] = (), env: Mapping[str, str] | None = None
    ) -> None:
        self._command = command
        self._pass_fds = pass_fds
        self._env = env

    async def __aenter__(self) -> Self:
        read_end, write_end = os.pipe()
        self._lifeline = os.fdopen(write_end, "wb")
        try:
            with os.fdopen(read_end, "rb") as stdin:
                self.process = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", _TIED_TO_STDIN, "sh", *self._command),
                    stdin=stdin,
                    pass_fds=self._pass_fds,
                    env=self._env,
                    start_new_session=True,
                )
        except BaseException:
            self._lifeline.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end(self) -> None:
        self._lifeline.close()
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
