"""Runs many seeds of the simulation, or replays one."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

from tests.simulation.scenario import replay, report, run_seed


def verdict(seed, trace):
    """What to print if the seed fails."""
    try:
        ledger = run_seed(seed)
    except Exception as error:
        error.add_note(replay(seed))
        raise
    if trace:
        print(*ledger.trace, sep="\n")
    return report(seed, ledger) if ledger.faults else None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many to run (100)")
    parser.add_argument("--from", type=int, default=0, dest="first", help="the first seed (0)")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use (1)")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    options = parser.parse_args()
    if options.seeds < 1 or options.jobs < 1:
        parser.error("give --seeds and --jobs a number above 0")
    began, failed, each = time.monotonic(), 0, map
    with ExitStack() as stack:
        if options.jobs > 1:
            each = partial(stack.enter_context(ProcessPoolExecutor(options.jobs)).map, chunksize=20)
        seeds = range(options.first, options.first + options.seeds)
        for done, failure in enumerate(each(partial(verdict, trace=options.trace), seeds), 1):
            if failure:
                failed += 1
                print(failure, flush=True)
            if done % 1000 == 0 or done == options.seeds:
                print(
                    f"{done - failed:,} of {done:,} seeds passed in {time.monotonic() - began:.0f} s",
                    flush=True,
                )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
