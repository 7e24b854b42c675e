"""Pausing, resuming and removing a binding."""

from tests.actors.automation.bindings import (
    automation,
    bind,
    check,
    data_of,
    firings,
    outcomes,
    retry,
    stored,
    tell,
    written,
)
from tests.support.nats import refusal

EVERY_MINUTE = 'cron = "* * * * *" catchUp = "all"'


async def test_what_comes_in_a_pause_is_missed_and_fires_only_when_asked_to(world):
    await bind(world, "x", when=check("data", "above = 0"))
    for _ in range(2):
        assert (await world.engine.pause_automation("t.A"))["status"] == "paused"
    await tell(world, "x", 1)
    await world.restart()
    await bind(world, "x", when=check("data", "atLeast = 1"))
    for n in (0, 2):
        await tell(world, "x", n)
    resumed = await world.engine.resume_automation("t.A")
    await tell(world, "x", 3)
    await retry(world)
    assert (resumed["status"], resumed["missed"], data_of(world)) == ("active", 2, [3])
    assert await outcomes(world) == ["paused", "condition-false", "paused", "fired"]
    for _ in range(2):
        await retry(world, missed=True)
    assert (data_of(world), await firings(world, status="missed")) == ([3, 1, 2], [])
    assert len(stored(world, "ctrlflow.automation.paused")) == 1


async def test_a_missed_fact_whose_key_has_fired_since_is_not_fired_again(world):
    await bind(world, 'fact = "x" dedupeKey = "fact://subject"')
    await world.engine.pause_automation("t.A")
    await tell(world, "x", "missed", subject="order-1")
    await world.engine.resume_automation("t.A")
    await tell(world, "x", "later", subject="order-1")
    await retry(world, missed=True)
    assert data_of(world) == ["later"]


async def test_a_removed_binding_hears_nothing_keeps_its_firings_and_comes_back_active(world):
    await bind(world, "x")
    await tell(world, "x", 1)
    await world.engine.pause_automation("t.A")
    await world.engine.remove_automation("t.A")
    await tell(world, "x", 2)
    assert ([each async for each in world.engine.automations()], await outcomes(world)) == ([], ["fired"])
    engine = world.engine
    for operation in (engine.pause_automation, engine.resume_automation, engine.remove_automation):
        assert (await refusal(operation("t.A"))).code == "automation-not-found"
    await bind(world, "x")
    await tell(world, "x", 3)
    assert data_of(world) == [1, 3]


async def test_a_removal_counts_although_no_worker_saw_it_before_the_next_deploy(world):
    await bind(world, EVERY_MINUTE)
    await world.engine.pause_automation("t.A")
    await world.stop()
    async with world.client() as client:
        await client.remove_automation("t.A")
        await world.advance(minutes=5)
        await client.deploy(written(world, automation(EVERY_MINUTE)))
    await world.boot()
    await world.advance(minutes=1)
    assert [tick["scheduledAt"] for tick in data_of(world)] == ["2027-01-15T08:06:00.000Z"]


async def test_a_schedule_begins_with_its_own_deploy_although_no_worker_saw_the_one_before(world):
    await world.boot()
    await world.stop()
    async with world.client() as client:
        await client.deploy(written(world, automation('cron = "0 0 1 1 *"')))
        await world.advance(minutes=5)
        await client.deploy(written(world, automation(EVERY_MINUTE)))
    await world.advance(minutes=1)
    await world.boot()
    assert [tick["scheduledAt"] for tick in data_of(world)] == ["2027-01-15T08:06:00.000Z"]
