"""`python -m ctrlflow.ops.chaos`"""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import structlog
import uvloop

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.chaos.experiment import Experiment
from ctrlflow.ops.chaos.faults import FAULTS, NEED_SANDBOX, kinds_for
from ctrlflow.ops.chaos.report import Report
from ctrlflow.ops.chaos.rig import Plan, Rig
from ctrlflow.ops.lab.namespaces import Sandbox

_EXIT_CODES = {"passed": 0, "failed": 1, "incomplete": 3}
_FEWEST_RUNS_PER_FAULT = 10


def _between(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return read


def _read_arguments() -> tuple[Plan, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        "python -m ctrlflow.ops.chaos",
        description="Carry runs through real faults, in processes that this command starts, and judge them.",
    )
    add = parser.add_argument
    add("--store", choices=["sqlite", "postgres"], default="sqlite")
    add("--runs", type=_between(1, 200_000), default=20_000, metavar="N", help="default: %(default)s")
    add("--faults", type=_between(0, 10_000), default=50, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=secrets.randbelow(10**6), metavar="N", help="default: any")
    add("--nodes", type=int, choices=[1, 3], default=3, help="NATS servers (default: %(default)s)")
    add("--only", nargs="+", choices=FAULTS, default=[], metavar="FAULT", help=", ".join(FAULTS))
    add("--lease", type=_between(1, 60), default=3, metavar="S", help="the workers' (default: %(default)s)")
    add("--patience", type=_between(1, 3600), default=60, metavar="S", help="until a standstill is a failure")
    add("--keep", action="store_true", help="keep the ledger and the logs even if it passes")
    add("--json", action="store_true")
    given = parser.parse_args()
    if given.runs < given.faults * _FEWEST_RUNS_PER_FAULT:
        parser.error(
            f"each fault needs runs in flight: give at least {_FEWEST_RUNS_PER_FAULT} --runs for each"
        )
    return msgspec.convert(vars(given), Plan), given


async def _experiment(plan: Plan, kinds: Sequence[str], folder: Path, sandbox: Sandbox | None) -> Report:
    async with AsyncExitStack() as stack:
        rig = Rig(plan, folder, sandbox, stack)
        await rig.set_up()
        return await Experiment(rig, kinds).run()


def _carry_out(plan: Plan, keep: bool) -> Report:
    kinds, sandbox, not_done = kinds_for(plan), None, {}
    if any(kind in NEED_SANDBOX for kind in kinds):
        try:
            sandbox = Sandbox()
        except CtrlflowError as error:
            not_done = {kind: error.message for kind in kinds if kind in NEED_SANDBOX}
            if error.code != "not-permitted" or len(not_done) == len(set(kinds)):
                raise CtrlflowError(
                    error.code, f"Cannot do {', '.join(not_done)}: {error.message}."
                ) from None
    folder = Path(tempfile.mkdtemp(prefix="ctrlflow-chaos-"))
    folder.chmod(0o711)  # PostgreSQL runs as another user
    try:
        report = uvloop.run(
            _experiment(plan, [kind for kind in kinds if kind not in not_done], folder, sandbox)
        )
        keep |= bool(report.violations)
    finally:
        if not keep:
            shutil.rmtree(folder)
    report.kept = str(folder) if keep else None
    report.not_done = not_done
    complete = not not_done and sum(report.faults.values()) == plan.faults
    report.verdict = "failed" if report.violations else "passed" if complete else "incomplete"
    return report


def main() -> int:
    plan, given = _read_arguments()
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's `&` has it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        report = _carry_out(plan, given.keep)
    except CtrlflowError as error:
        failure = {"error": {"code": error.code, "message": error.message}}
        if given.json:
            print(msgspec.json.encode(failure).decode())
        print(f"{error.code}: {error.message}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, asyncio.CancelledError):
        return 130
    print(msgspec.json.encode(report).decode() if given.json else report.render())
    return _EXIT_CODES[report.verdict]


if __name__ == "__main__":
    sys.exit(main())
