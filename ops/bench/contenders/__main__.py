"""Measures one entrant, and writes its figures to a file."""

import sys
from importlib import import_module
from pathlib import Path

import msgspec
import uvloop

from ctrlflow.ops.bench.comparison import ENTRANTS, FIGURES_FILE
from ctrlflow.ops.bench.contenders.contender import measure


async def main(name: str, folder: Path, seconds: float) -> None:
    entrant = ENTRANTS[name]
    async with import_module(f"{__package__}.{entrant.module}").enter(folder, entrant.variant) as contender:
        figures = await measure(contender, entrant.in_flight, seconds)
    (folder / FIGURES_FILE).write_bytes(msgspec.json.encode(figures))


uvloop.run(main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])))
