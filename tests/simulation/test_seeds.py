"""The quick seeds, and proof that the simulation repeats itself and finds what it is there to find."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ctrlflow.actors.host import alarms, ingress, publisher
from ctrlflow.definitions.messages import Message
from ctrlflow.ports.store import IngressCursor
from ctrlflow.ports.stores import sqlite_queries
from tests.simulation.scenario import report, run_seed


@pytest.mark.parametrize("first", range(0, 120, 10))
def test_ten_seeds(first):
    for seed in range(first, first + 10):
        ledger = run_seed(seed)
        assert not ledger.faults, report(seed, ledger)


def test_a_seed_gives_the_same_trace_in_any_process():
    traces = [run_seed(seed).trace for seed in range(5)]
    assert len({tuple(trace) for trace in traces}) == 5
    printed = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--from", "0", "--seeds", "5", "--trace"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    *lines, summary = printed.stdout.splitlines()
    assert lines == [line for trace in traces for line in trace]
    assert summary.startswith("5 of 5 seeds passed")


def first_to_break(*rules):
    """The report of the first seed that breaks one of the rules."""
    for seed in range(400):
        ledger = run_seed(seed)
        if any(breach.rule in rules for breach in ledger.faults):
            return seed, report(seed, ledger)
    pytest.fail(f"No seed broke {rules}")


@pytest.fixture
def no_epoch_check(monkeypatch):
    """A commit still renews a lease and is applied only once, but goes through if its epoch has ended."""
    write = sqlite_queries.write

    def unfenced(connection, queries):
        first = queries[0]
        if first.name == "renew":
            epoch = [first.parameters["epoch"]]
            if not connection.execute("SELECT 1 FROM workers WHERE epoch = ?", epoch).fetchall():
                queries = [query._replace(required=False) for query in queries]
        return write(connection, queries)

    monkeypatch.setattr(sqlite_queries, "write", unfenced)


def test_without_the_epoch_check_a_deposed_commit_is_caught_and_its_seed_printed(no_epoch_check):
    seed, printed = first_to_break("deposed-commit")
    assert f"Seed {seed} failed" in printed
    assert printed.endswith(f"python -m tests.simulation --from {seed} --seeds 1 --trace")


def test_without_the_epoch_check_the_harm_is_caught_too(no_epoch_check):
    assert first_to_break("foreign-commit", "seq-gap", "result-twice", "signal-twice")


def test_without_signal_ids_a_signal_applied_twice_is_caught(monkeypatch):
    monkeypatch.setattr(Message, "dedupe_key", None)
    assert first_to_break("signal-twice")


def test_without_the_ingress_cursor_a_signal_applied_twice_is_caught(monkeypatch):
    commit = ingress.IngressReader._commit

    async def commit_whatever_comes(self, deliveries):
        self._cursor = IngressCursor(0, 0)
        await commit(self, deliveries)

    monkeypatch.setattr(ingress.IngressReader, "_commit", commit_whatever_comes)
    assert first_to_break("signal-twice")


def test_without_markers_a_tick_that_overtakes_a_signal_is_caught(monkeypatch):
    async def at_once():
        pass

    make = alarms.Alarms.__init__
    monkeypatch.setattr(
        alarms.Alarms,
        "__init__",
        lambda self, lease, host, _, around: make(self, lease, host, at_once, around),
    )
    assert first_to_break("deadline")


def test_without_the_events_cursor_a_lost_event_is_caught(monkeypatch):
    monkeypatch.setattr(publisher.Publisher, "adopt", lambda self, cursors: None)
    assert first_to_break("event-lost", "event-order")
