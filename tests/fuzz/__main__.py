"""Fuzzes what reads users' files and senders' messages. Anything but a clean error is a finding."""

import argparse
import importlib
import resource
import sys
import tempfile
from pathlib import Path

from tests.fuzz.mutations import Mutator

TARGETS = ("xnl", "messages", "deliveries")
_LONGEST_INPUT = 32 * 1024
_SECONDS_AN_INPUT = 10


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600, help="how long to search (600)")
    parser.add_argument("--memory", type=int, default=1024, metavar="MIB", help="the cap (1024)")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for inputs (build/fuzz)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="try just this input, without atheris")
    options = parser.parse_args()
    if options.seconds < 1 or options.memory < 1:
        parser.error("give --seconds and --memory a number above 0")
    if options.replay:
        with tempfile.TemporaryDirectory() as scratch:
            open_target(options.target, Path(scratch))(options.replay.read_bytes())
        return
    try:
        import atheris
    except ImportError:
        parser.error("this needs atheris. Run `pip install -e '.[fuzz]'`")
    search(atheris, options.target, options.seconds, options.memory, options.folder.absolute())


def open_target(name, scratch):
    return importlib.import_module(f"tests.fuzz.{name}").Target(scratch)


def search(atheris, name, seconds, memory, folder):
    """libFuzzer ends the process itself, and says so in its exit code if it has found something."""
    corpus = folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    # libFuzzer looks at the memory only once a second, so this stops what would take it all at once.
    resource.setrlimit(resource.RLIMIT_DATA, (2 * memory * 2**20,) * 2)
    with atheris.instrument_imports(include=["ctrlflow"]):
        target = open_target(name, folder / f"{name}-scratch")
        seeds = target.seeds()
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
            target(seed)  # so that what is imported late is instrumented too
    flags = {
        "max_total_time": seconds,
        "timeout": _SECONDS_AN_INPUT,
        "rss_limit_mb": memory,
        "max_len": _LONGEST_INPUT,
        "len_control": 0,
        "artifact_prefix": f"{corpus}-",
        "print_final_stats": 1,
    }
    arguments = [sys.argv[0], str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())]
    mutator = Mutator(seeds, lambda *given: atheris.Mutate(*given))  # which atheris replaces as it starts
    atheris.Setup(arguments, lambda data: target(data) and None, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
