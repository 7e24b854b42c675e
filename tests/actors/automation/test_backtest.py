"""What an Automation would have made of the stored Facts, and why one did not fire."""

from tests.actors.automation.bindings import (
    WAIT,
    automation,
    bind,
    check,
    cloud_event,
    start,
    stored,
    tell,
    written,
)
from tests.support.nats import refusal

BY_ORDER = 'fact = "order.*" dedupeKey = "fact://data/order"'
BIG = check("data/total", "atLeast = 100")


async def verdicts(world, automation, fact=None):
    return [verdict async for verdict in world.engine.backtest(automation, fact=fact)]


def everything(world):
    tables = ("facts", "actors", "messages", "bindings", "seen", "entries")
    return [world.sql(f"SELECT * FROM {table}") for table in tables]


async def test_it_shows_what_would_fire_and_changes_nothing(world):
    await world.deploy(WAIT)
    for order, total in [(1, 100), (2, 5), (1, 200), (None, 100)]:
        await tell(world, "order.placed", {"order": order, "total": total})
    await tell(world, "other", {"order": 3, "total": 100})
    await world.start(id="r")
    await world.publish("signal", "r", b"{")
    before = everything(world)
    found = await verdicts(
        world, written(world, automation(BY_ORDER, start('id = "fact://data/order"'), BIG))
    )
    assert [each["code"] for each in found] == [None, "condition-false", "duplicate", "invalid-fact-ref"]
    assert found[0]["effect"] == {"then": "StartFlow", "run": "1", "flow": "t.Flow"}
    for type in ("ctrlflow.run.started", "ctrlflow.message.rejected"):
        [found] = await verdicts(world, written(world, automation(type)))
        assert (found["status"], found["cause"]["type"]) == ("fired", type)
    ticks = await verdicts(world, written(world, automation('cron = "0 9 * * MON"')))
    assert [tick["cause"]["time"][5:13] for tick in ticks[:2]] == ["01-18T09", "01-25T09"]
    two = written(world, automation("x"), automation("x", name="t.B"))
    assert (await refusal(verdicts(world, two))).code == "invalid-request"
    assert (await refusal(verdicts(world, "t.A"))).code == "automation-not-found"
    assert everything(world) == before


async def test_pages_of_any_size_give_each_fact_once(world, monkeypatch):
    await world.boot()
    for n in range(60):
        type = "x" if n % 20 < 5 else "other"
        await world.publish("fact", type, cloud_event(type, str(n)), settle=n % 5 == 4)
    await bind(world, "x")
    for name, value in {"_READS": 2, "_POSITIONS_PER_READ": 4, "_FACTS_PER_READ": 3}.items():
        monkeypatch.setattr(f"ctrlflow.ops.api.backtest.{name}", value)
    for limit in (1, 2, 100):
        pages = world.engine._calls.pages("automation.backtest", "verdicts", name="t.A", limit=limit)
        assert [int(each["cause"]["id"]) async for each in pages] == [n for n in range(60) if n % 20 < 5]


async def test_it_tells_why_a_given_fact_did_not_fire(world):
    async def told(id, order, total=100, type="order.placed"):
        await tell(world, type, {"order": order, "total": total}, id=id)

    async def really(id, automation="t.A"):
        found = await verdicts(world, automation, id)
        return {each["cause"]["type"]: each["deployed"]["code"] for each in found}

    await world.boot()
    await told("not-told", 0)
    assert await really("not-told", written(world, automation(BY_ORDER))) == {"order.placed": "not-deployed"}
    await bind(world, BY_ORDER, '<Cancel { run = "fact://data/order" }>', BIG)
    await told("run-not-found", 1)
    await told("duplicate", 1)
    await told("condition-false", 2, total=5)
    await told("invalid-fact-ref", None)
    await world.engine.pause_automation("t.A")
    await told("paused", 3)
    for code in ("not-told", "run-not-found", "duplicate", "condition-false", "invalid-fact-ref", "paused"):
        assert await really(code) == {"order.placed": code}

    # One shares its key with a Fact that was heard, and the other its id.
    await told("stranger", 1, type="refund")
    await told("condition-false", 2, type="refund")
    assert await really("stranger") == {"refund": "not-listening"}
    assert await really("condition-false") == {"order.placed": "condition-false", "refund": "not-listening"}
    [own] = stored(world, "ctrlflow.automation.paused")
    assert await really(own["id"]) == {own["type"]: "not-listening"}
    assert (await refusal(really("unknown"))).code == "fact-not-found"


async def test_it_tells_of_a_chain_s_end(world):
    world.limits["max_causal_depth"] = 1
    await bind(world, "x", '<EmitFact { type = "x" }>')
    await tell(world, "x")
    found = [(await verdicts(world, "t.A", fact["id"]))[0] for fact in stored(world, "x")]
    assert [(each["status"], each["deployed"]["status"]) for each in found] == [
        ("fired",) * 2,
        ("failed",) * 2,
    ]
    assert found[1]["code"] == found[1]["deployed"]["code"] == "chain-too-long"
