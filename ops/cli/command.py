"""How a command is declared, and its exit codes."""

import inspect
from argparse import Namespace
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, cast

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.cli.output import Output

FINE = 0
REFUSED = 1  # or the run failed, or a check found errors
WRONG_USAGE = 2
NOT_ENDED = 3
# As a shell reports SIGINT and SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141

Action = Callable[[Namespace, Output], int | Coroutine[Any, Any, int]]


class WrongUsage(CtrlflowError):
    def __init__(self, message: str, code: str = "usage") -> None:
        super().__init__(code, message)


class Argument:
    """What argparse's `add_argument` takes."""

    def __init__(self, name: str, help: str, **details: Any) -> None:
        self.name = name
        self.details = {"help": help, **details}


class Command(NamedTuple):
    action: Action
    arguments: tuple[Argument, ...]
    until_stopped: bool

    def perform(self, given: Namespace, out: Output) -> int:
        if not inspect.iscoroutinefunction(self.action):
            return cast(int, self.action(given, out))
        from ctrlflow.ops.cli.loop import run_in_loop  # slow to import, and `check` has no need of it

        try:
            return cast(int, run_in_loop(self.action(given, out), given, out))
        except KeyboardInterrupt:
            if not self.until_stopped:
                raise
            out.end()
            return FINE


def command(*arguments: Argument, until_stopped: bool = False) -> Callable[[Action], Command]:
    """Declare a function, plain or async, that returns an exit code or raises CtrlflowError.

    SIGINT and SIGTERM cancel an async one. If it runs `until_stopped`, that is its proper end.
    """
    return lambda action: Command(action, arguments, until_stopped)
