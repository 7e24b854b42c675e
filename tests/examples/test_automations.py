"""The nightly schedule, and the Automation that fulfils orders."""

import json

from tests.actors.automation.bindings import data_of, go_to, outcomes, run_ids
from tests.support.pages import ROOT

EXAMPLES = ROOT / "examples"


async def test_each_day_s_books_are_closed_once_through_an_outage_over_the_clock_change(world):
    await go_to(world, "2027-10-29T12:00+02:00")
    await world.boot()
    await world.engine.deploy(EXAMPLES / "nightly")
    await world.advance(hours=24)
    await world.crash()
    await go_to(world, "2027-11-02T02:29+01:00")
    await world.boot()
    assert await run_ids(world) == ["books-2027-10-30", "books-2027-10-31", "books-2027-11-01"]
    await world.advance(minutes=1)
    days = sorted(closed["day"][5:] for closed in data_of(world, "books.closed"))
    assert days == ["10-29", "10-30", "10-31", "11-01"]


async def test_an_order_is_fulfilled_once_unless_it_is_empty_or_a_test(world, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_LEDGER", str(tmp_path / "shop.sqlite"))
    order = json.loads((EXAMPLES / "order/input.json").read_text()) | {"orderId": 42, "card": "test-ok"}
    await world.boot()
    await world.engine.deploy(EXAMPLES / "fulfil-on-order.xnl")
    for changes in ({"test": True}, {"lines": []}, {}, {}):
        await world.publish("fact", "order.placed", order | changes)
    assert await outcomes(world, "shop.FulfilOnOrder") == ["condition-false", "condition-false", "fired"]
    run = await world.find("order-42")
    await world.advance(ms=500)
    await world.signal(run, "packed", kind="warehouse")
    assert run.output["outcome"] == "shipped"
