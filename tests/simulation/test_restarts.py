"""Restarting after every single commit changes nothing: not the outcome, and not what is left behind."""

import asyncio
from collections import Counter
from random import Random
from unittest.mock import patch

import pytest

from ctrlflow.actors.host.actor import FUEL
from ctrlflow.actors.run.statements import LOGIC
from ctrlflow.definitions.limits import Limits
from tests.simulation.audit_calls import outcome
from tests.simulation.cluster import simulate
from tests.simulation.office import Office
from tests.simulation.scenario import come_to_rest, random_limit
from tests.simulation.senders import Senders
from tests.support.random_flows import CANCELLERS, case_cancelled_by, random_case

SEEDS = range(60)
NEWS = {"put_facts", "put_messages", "consume_messages"}


def case_of(seed):
    if seed % 3 == 0:
        return case_cancelled_by(Random(seed), "t.Flow", [*CANCELLERS][seed % len(CANCELLERS)])
    return random_case(Random(seed), "t.Flow")


def is_granted_again(ledger):
    now = asyncio.get_running_loop().time()
    for events in ledger.diary.events.values():
        slots = [event.at for event in events if event.data.get("reason") == "granted"]
        if now in slots[1:]:
            return True
    return False


def keep_restarting(cluster, restarts):
    process = cluster.start_worker()

    def after_write(queries):
        names = {query.name for query in queries}
        if is_granted_again(cluster.ledger):
            return  # a limited step queues anew after each restart, and would never begin
        # The commit that only takes a run over is spared, or no step could ever begin.
        if names & NEWS or ("put_parts" in names and "put_actors" not in names):
            process.kill()
            restarts.append(names)
            asyncio.get_running_loop().call_soon(
                keep_restarting, cluster, restarts, context=cluster.outside.context
            )

    process.after_write = after_write


def play(seed, restarts=None):
    case = case_of(seed)

    async def story(cluster):
        senders = Senders(cluster)
        cluster.step_s = lambda: cluster.random.random() * 0.05
        await cluster.deploy(*case.flows.values())
        await cluster.set_limit(random_limit(Random(seed)))
        if restarts is None:
            cluster.start_worker()
        else:
            keep_restarting(cluster, restarts)
        senders.spawn(senders.play(case, cancel=case.expected.ending == "never"))
        await come_to_rest(cluster, senders)

    # With little fuel, restarts also fall within the opening and the clearing up of a fork.
    with patch("ctrlflow.actors.host.actor.FUEL", FUEL if seed % 2 else 1):
        ledger = simulate(story, seed=seed)
    assert not ledger.faults, f"{ledger.faults[0]}\nin {case.flows}"
    return outcome(ledger, case.name)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_flow_ends_the_same_when_restarted_after_every_commit(seed):
    restarts, expected = [], case_of(seed).expected
    ending = expected.ending.replace("never", "cancelled")
    assert play(seed, restarts) == play(seed) == (ending, expected.result)
    assert len(restarts) >= 2


@pytest.mark.parametrize("seed", range(2))
def test_tasks_and_bindings_pass_their_audits_when_restarted_after_every_commit(seed):
    restarts = []

    async def story(cluster):
        senders = Senders(cluster)
        office = Office(cluster, senders, 2.0)
        await cluster.set_limit(random_limit(Random(seed)))
        await office.open()
        keep_restarting(cluster, restarts)
        await come_to_rest(cluster, senders, office=office)

    ledger = simulate(story, seed=seed, limits=Limits(max_causal_depth=3))
    assert not ledger.faults, ledger.faults[0]
    assert len(restarts) >= 30
    assert ledger.covered["task is activated"] and ledger.covered["StartFlow fires"]


def test_the_seeds_reach_every_statement_and_both_endings():
    expectations = [case_of(seed).expected for seed in SEEDS]
    reached = sum((expected.reached for expected in expectations), Counter())
    wanted = [*(statement.__name__ for statement in LOGIC), "InstantCtrlFlow", "WorkCtrlFlow"]
    wanted.remove("TaskStep")  # it needs people, whom only the office has
    wanted.remove("ResourceAction")  # it needs an Issue
    wanted.remove("Graph")  # it lives in memory, so that a restart finds nothing of it
    wanted.remove("RunBlock")  # random flows have no blocks; tests/actors/run/test_blocks.py restarts them
    assert [name for name in wanted if reached[name] < 3] == []
    endings = Counter(expected.ending for expected in expectations)
    assert min(endings["completed"], endings["failed"]) >= 10
    assert endings["never"] >= 3
    ensures = [ensure for expected in expectations for ensure in expected.ensures]
    assert {ensure.cancelled_by or "cancel" for ensure in ensures} == CANCELLERS.keys()
