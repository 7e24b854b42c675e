"""Notify, in Automations."""

import asyncio

import pytest

from tests.actors.automation.bindings import (
    automation,
    bind,
    bind_all,
    data_of,
    firings,
    go_to,
    outcomes,
    stored,
    tell,
)
from tests.support.nats import until


@pytest.fixture(autouse=True)
def prompt_deploys(monkeypatch):
    monkeypatch.setattr("ctrlflow.actors.host.listeners.TRUSTED_S", 0)


def notify(more=""):
    return f'<Notify {{ recipient = "fact://data/to" title = "fact://data/title" {more} }}>'


async def happen(world, title, to="ana", **attributes):
    await tell(world, "x", {"to": to, "title": title}, **attributes)


async def titles(world, who="ana"):
    return [each["title"] async for each in world.engine.notifications(who)]


async def test_each_firing_is_news_unless_a_topic_makes_them_one(world):
    await bind_all(world, automation("x", notify()), automation("y", notify('topic = "disk"'), name="t.B"))
    for id in ("1", "2", "1"):
        await happen(world, f"x{id}", id=id)
        await tell(world, "y", {"to": "user:bo", "title": f"y{id}"}, id=f"y{id}")
        await world.advance(ms=1)
    assert (await titles(world), await titles(world, "bo")) == (["x2", "x1"], ["y1"])
    assert (await firings(world))[0]["effect"].items() >= {"then": "Notify", "recipient": "ana"}.items()
    assert {fact["depth"] for fact in stored(world, "ctrlflow.notification.sent")} == {1}
    assert world.sql("SELECT id FROM actors WHERE kind = 'notice'") == []


async def test_a_window_is_that_of_the_facts_time_in_the_zone_and_is_each_recipients_own(world):
    await bind(world, "x", notify('window = "daily" timezone = "Europe/Berlin"'))
    await happen(world, "morning")
    await go_to(world, "2027-01-15T22:59:59Z")
    await happen(world, "night")
    await happen(world, "night", "bo")
    await world.stop()
    async with world.client() as client:
        await client.publish("x", {"to": "ana", "title": "sent before midnight, and read after it"})
    await go_to(world, "2027-01-15T23:00:00Z")
    await world.boot()
    await happen(world, "next day")
    assert (await titles(world), await titles(world, "bo")) == (["next day", "morning"], ["night"])
    assert await outcomes(world) == ["fired"] * 5


async def test_a_fact_that_makes_no_notice_fails_its_firing(world):
    await bind(world, "x", notify())
    for data in ({"to": "ana"}, {"to": "ana", "title": ""}, {"to": ["ana"], "title": "a"}):
        await tell(world, "x", data)
        await world.advance(ms=1)
    assert await outcomes(world) == ["invalid-fact-ref", "invalid-effect", "invalid-effect"]
    assert await titles(world) == []


@pytest.mark.parametrize("recorded", [False, True])
async def test_a_crash_on_either_side_of_the_record_leaves_one_notification(world, recorded):
    await bind(world, "x", notify())
    store, reached = world.engine._station.around.store, asyncio.Event()
    transact = store.transact

    async def last(*arguments):
        if recorded:
            await transact(*arguments)
        reached.set()
        await asyncio.Future()

    store.transact = last
    await world.engine.publish("x", {"to": "ana", "title": "a"})
    await until(reached.is_set)
    await world.crash()
    assert world.sql("SELECT count(*) FROM actors WHERE kind = 'notice'") == [(1,)]
    await world.boot()
    assert (await titles(world), len(data_of(world, "ctrlflow.notification.sent"))) == (["a"], 1)
    assert world.sql("SELECT id FROM actors WHERE kind = 'notice'") == []
