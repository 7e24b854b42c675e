import re

import pytest

from ctrlflow.ports.stores import sqlite
from tests.examples.saga_trials import FATAL, HARMLESS, STEPS, UNDOES, Trial, Trials


def complaints(trials):
    return [trial.complaint for trial in trials if trial.complaint]


@pytest.mark.timeout(300)
async def test_every_failure_cancellation_and_crash_ends_all_done_or_all_undone(world, monkeypatch):
    # These crashes cut no power, so thousands of syncs would only take time.
    monkeypatch.setattr(sqlite, "_SETTINGS", sqlite._SETTINGS + "PRAGMA synchronous = OFF;")
    trials = await Trials(world).begin()
    uncrashed = await trials.with_every_cancellation()
    assert complaints(uncrashed) == []
    assert {trial.failure for trial in uncrashed} == {*HARMLESS, *FATAL}
    assert {trial.cancel[0] for trial in uncrashed if trial.cancel} == {*STEPS, "callback", *UNDOES}

    crashed = await trials.with_every_crash(uncrashed)
    assert complaints(crashed)[:5] == []
    points = sum(len(trial.crash_points) for trial in uncrashed)
    struck = sum(trial.crashed for trial in crashed)
    print(f"{len(uncrashed)} failures and cancellations, crashed at {struck} of their {points} points")
    # A point is gone if two commits of the first trial were one in the second.
    assert struck > max(1800, 0.8 * points)
    assert world.sql("SELECT id FROM actors WHERE status = 'claimed'") == []


async def test_a_callback_after_the_undo_becomes_a_dead_letter(world):
    trials = await Trials(world).begin()
    [trial] = await trials.run([Trial("callback after the undo")])
    await world.advance(hours=25)
    assert trial.ledger == ["reserve", "charge", "refund", "release"]
    assert await world.dead_letters() == ["claim-not-found"]


async def test_the_trials_catch_a_missing_handler(world):
    trials = await Trials(world).begin(lambda text: re.sub(r"<OnCancel .*\n.*#recall.*(\n.*){3}", "", text))
    [trial] = await trials.run([Trial("none", cancel=("ship", 1, "after"))])
    assert "'ship', 'refund', 'release']" in trial.complaint


async def test_the_trials_catch_a_provider_that_ignores_keys(world):
    trials = await Trials(world).begin()
    answer = trials.books.answer
    trials.books.answer = lambda verb, key, request: answer(verb, object(), request)
    [plain] = await trials.run([Trial("none")])
    before_storing_the_charge = next(point for point in plain.crash_points if point[0] == "before")
    [trial] = await trials.run([Trial("none", crash=before_storing_the_charge)])
    assert trial.crashed and trial.complaint
    assert trial.ledger[:3] == ["reserve", "charge", "charge"]


async def test_the_trials_catch_a_provider_that_takes_a_request_after_its_undo(world):
    class Forgetful(set):
        def add(self, _):
            pass

    trials = await Trials(world).begin()
    trials.books._closed = Forgetful()
    [trial] = await trials.run([Trial("charge delayed")])
    assert trial.complaint and trial.ledger == ["reserve", "release", "charge"]
