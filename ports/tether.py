"""A child process that cannot outlive this one, however either of them ends or hangs."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

# The shell becomes the command, and leaves a watcher on a pipe that only we can write to. When the pipe
# closes, the watcher kills the process group, with whatever the command has started.
_TIED_TO_STDIN = 'exec 3<&0; (trap "" TERM INT; read _ <&3; kill -9 0) >&- 2>&- & exec "$@" </dev/null 3<&-'


def tied(command: Sequence[str]) -> list[str]:
    """Start this in a new session, with a pipe as its stdin."""
    return ["/bin/sh", "-c", _TIED_TO_STDIN, "sh", *command]


class Tethered:
    """In a session of its own, so that the terminal's Ctrl-C reaches only us."""

    process: asyncio.subprocess.Process

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        """The options are Popen's, but for stdin and the session."""
        self._command = command
        self._options = options

    async def __aenter__(self) -> Self:
        read_end, write_end = os.pipe()
        self._lifeline = os.fdopen(write_end, "wb")
        try:
            with os.fdopen(read_end, "rb") as stdin:
                self.process = await asyncio.create_subprocess_exec(
                    *tied(self._command),
                    stdin=stdin,
                    start_new_session=True,
                    **self._options,
                )
        except BaseException:
            self._lifeline.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end(self, grace_s: float = 0) -> None:
        """With a grace, it is first asked to stop."""
        try:
            if grace_s:
                with suppress(ProcessLookupError, TimeoutError):
                    self.process.terminate()
                    async with asyncio.timeout(grace_s):
                        await self.process.wait()
        finally:
            self._lifeline.close()
            with suppress(ProcessLookupError):
                self.process.kill()
        await self.process.wait()
