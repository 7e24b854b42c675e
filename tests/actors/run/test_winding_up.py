"""What a called flow leaves unfinished is over before its caller relies on that."""

import pytest
from msgspec.structs import replace

from ctrlflow.definitions import plan
from tests.simulation.cluster import simulate
from tests.simulation.stories import endings, settled_workers, start, story
from tests.support.random_flows import code, flow_of
from tests.support.random_steps import HANG

DURABLE, INSTANT = "WorkCtrlFlow", "InstantCtrlFlow"
QUICK, SLOW_TO_STOP = plan.Run("quick", code("mix")), plan.Run("slow", code(HANG, stop_s=1))
HEDGE = plan.Race("race", (plan.Arm("a", (QUICK,)), plan.Arm("b", (SLOW_TO_STOP,))), "first-completed")
HEDGE_AND_RESTART = plan.If("if", (plan.Branch("first", (HEDGE, plan.Restart("again")), code("is_new")),))


@pytest.mark.parametrize(
    ("profile", "body"), [(DURABLE, HEDGE), (INSTANT, HEDGE), (DURABLE, HEDGE_AND_RESTART)]
)
def test_a_handler_waits_for_the_loser_of_a_race_in_a_flow_that_has_completed(profile, body):
    calling = plan.CallFlow("call", "t.Called", profile), plan.Run("fail", code("fail", n=0))

    async def play(cluster):
        cluster.functions["is_new"] = lambda runtime, input, config: input == {}
        cluster.start_worker()
        await cluster.deploy(flow_of("t.Called", [body], profile))
        await start(
            cluster, flow_of("t.Flow", [plan.Ensure("e", calling, (plan.Run("undo", code("mix")),))]), "r"
        )
        assert await endings(cluster, "r") == ["failed"]

    steps = {step.address.rpartition("/")[2]: step for step in simulate(play).diary.under("r#")}
    assert steps["slow"].told + 1 <= steps["undo"].began


@story()
async def test_a_child_that_is_tried_again_finds_the_claim_of_the_last_one_given_up(cluster):
    await settled_workers(cluster, 4)
    await cluster.deploy(flow_of("t.Child", [plan.ExternalJob("wait", "payment", "p1", correlate=True)]))
    call = plan.CallFlow("call", "t.Child", DURABLE)
    tries = tuple(
        plan.Strategy(f"s{n}", (plan.Timeout(f"t{n}", (replace(call, id=f"c{n}"),), 500),)) for n in range(15)
    )
    cluster.weather.delays = 0.1  # so that one child's worker is slower than the next one's
    await start(cluster, flow_of("t.Flow", [plan.Fallback("f", tries)]), "r")
    assert await endings(cluster, "r") == ["failed"]
    assert {cause["code"] for cause in cluster.ledger.endings["r"].data["fault"]["causes"]} == {"timeout"}
