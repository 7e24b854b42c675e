"""ctrlflow beside its peers, taking turns round after round so that a noisy machine treats all alike."""

import asyncio
import shutil
import sys
from collections.abc import AsyncIterator, Collection
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import msgspec

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.script_imports import has_extra
from ctrlflow.ops.bench.contenders.contender import ALONE, SIGNAL
from ctrlflow.ops.bench.figures import Figure, ratio
from ctrlflow.ops.bench.trial import Trial

FIGURES_FILE = "figures.json"


class Entrant(NamedTuple):
    title: str
    module: str
    variant: str
    in_flight: tuple[int, ...]  # a peer gets the best of these, within which its rate levels off


ENTRANTS = {
    "ctrlflow": Entrant("ctrlflow, SQLite", "ours", "", (16, 1000)),
    "ctrlflow-client": Entrant("ctrlflow, SQLite, by Client", "ours", "client", (16, 1000)),
    "ctrlflow-plain": Entrant("ctrlflow, SQLite, plain def", "ours", "plain", (16, 1000)),
    "ctrlflow-ts": Entrant("ctrlflow, SQLite, TypeScript", "ours", "ts", (16, 1000)),
    "ctrlflow-postgres": Entrant("ctrlflow, PostgreSQL", "ours", "postgres", (16, 1000)),
    "dbos": Entrant("DBOS, SQLite", "dbos_peer", "", (1, 4, 16)),
    "dbos-postgres": Entrant("DBOS, PostgreSQL", "dbos_peer", "postgres", (4, 16)),
    "dbos-polling": Entrant("DBOS, SQLite, 1 ms polls", "dbos_peer", "polling", ()),
    "dbos-postgres-polling": Entrant("DBOS, PostgreSQL, 1 ms polls", "dbos_peer", "postgres polling", ()),
    "temporal": Entrant("Temporal", "temporal_peer", "", (16, 64)),
    "temporal-local": Entrant("Temporal, local activities", "temporal_peer", "local", (16, 64)),
}
_MEASURES = {ALONE: ("one flow alone", "ms"), SIGNAL: ("signal to result", "ms")}


async def compare(trial: Trial) -> AsyncIterator[Figure]:
    names = [name for name in trial.entrants or ENTRANTS if _is_installed(ENTRANTS[name])]
    results: dict[str, dict[str, Figure]] = {name: {} for name in names}
    for round in range(trial.rounds):
        for name in names:
            print(f"Round {round + 1} of {trial.rounds}: {ENTRANTS[name].title}", file=sys.stderr)
            for key, sample in (await _measure(name, trial.fresh_folder(), trial.seconds)).items():
                what, unit = _MEASURES.get(key) or (f"{int(key):,} in flight", "steps/s")
                figure = results[name].setdefault(key, Figure(f"{ENTRANTS[name].title}: {what}", unit, []))
                figure.samples = [*figure.samples, sample]
    for figures in results.values():
        for figure in figures.values():
            yield figure
    if "ctrlflow" in results:
        peers = {name: figures for name, figures in results.items() if ENTRANTS[name].module != "ours"}
        for figure in _ratios(results["ctrlflow"], peers):
            yield figure
        for count in ENTRANTS["ctrlflow-ts"].in_flight if "ctrlflow-ts" in results else ():
            title = f"Steps a second, {count:,} in flight, in TypeScript over Python"
            yield ratio(title, results["ctrlflow-ts"][str(count)], results["ctrlflow"][str(count)])


def _ratios(ours: dict[str, Figure], peers: dict[str, dict[str, Figure]]) -> Collection[Figure]:
    ratios = []
    for name, figures in peers.items():
        rates = [figure for key, figure in figures.items() if key not in _MEASURES]
        for count in ENTRANTS["ctrlflow"].in_flight if rates else ():
            best = max(rates, key=lambda figure: figure.median)
            title = f"Steps a second, {count:,} in flight, over {ENTRANTS[name].title} at its best"
            ratios.append(ratio(title, ours[str(count)], best))
    for key in _MEASURES if peers else ():
        best = min((figures[key] for figures in peers.values()), key=lambda figure: figure.median)
        ratios.append(ratio(f"Faster than the best peer, {best.name}", best, ours[key]))
    return ratios


def _is_installed(entrant: Entrant) -> bool:
    from ctrlflow.ops.lab.postgres import find_programs

    lacking = ""
    if entrant.module == "dbos_peer" and not find_spec("dbos"):
        lacking = "Install the `bench` extra."
    elif entrant.module == "temporal_peer" and not (find_spec("temporalio") and shutil.which("temporal")):
        lacking = "Install the `bench` extra, and put Temporal's `temporal` command on PATH."
    elif entrant.variant == "ts" and not has_extra():
        lacking = "Install the `bench` extra."
    elif "postgres" in entrant.variant:
        try:
            find_programs()
        except CtrlflowError as error:
            lacking = error.message
    if lacking:
        print(f"Left out: {entrant.title}. {lacking}", file=sys.stderr)
    return not lacking


async def _measure(name: str, folder: Path, seconds: float) -> dict[str, float]:
    command = (sys.executable, "-m", f"{__package__}.contenders", name, str(folder), str(seconds))
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    if await process.wait():
        raise CtrlflowError("benchmark-failed", f"Measuring {name} failed, for the cause above.")
    return msgspec.json.decode((folder / FIGURES_FILE).read_bytes(), type=dict[str, float])
