import asyncio
import json
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ctrlflow import Engine, Fault
from ctrlflow.definitions.loading import load

EXAMPLES = Path(__file__).parents[2] / "examples"
ORDER, BASKET = (json.loads((EXAMPLES / name / "input.json").read_text()) for name in ("order", "quote"))
FULL_STOCK = [("kettle", 100000), ("mug", 100000), ("teapot", 3)]


@pytest.fixture
def books(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_LEDGER", str(tmp_path / "shop.sqlite"))

    def query(sql):
        with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as db:
            return db.execute(sql).fetchall()

    return query


@pytest.fixture
async def shop(tmp_path, books):
    async with Engine(EXAMPLES, data=tmp_path / "data") as engine:
        yield engine


async def fulfil(shop, id="order-1", answer=None, **changes):
    await shop.start("shop.Fulfil", ORDER | changes, id=id)
    await shop.signal(id, "warehouse", "packed", **(answer or {}))
    return await shop.result(id)


def test_the_examples_draw_no_warning():
    loaded = load([EXAMPLES])
    assert (loaded.diagnostics, len(loaded.given) > len(list(EXAMPLES.glob("*/manifest.xnl")))) == ([], True)


async def test_an_order_is_paid_once_although_the_gateway_lost_an_answer(shop, books):
    output = (await fulfil(shop, answer={"payload": {"parcels": 2}})).output
    assert sorted(output.pop("tracking")) == ["PARCEL-000001", "PARCEL-000002"]
    assert output == {"outcome": "shipped", "paidCents": 6759}  # (3490 + 2 * 850 + 490) * 1.19
    failed = [e["data"] for e in await shop.history("order-1") if e["type"].endswith("step.failed")]
    assert [each["fault"]["code"] for each in failed] == ["gateway-timeout"]
    assert books("SELECT * FROM payments") == [("order-1", 6759, "paid")]
    assert books("SELECT * FROM stock") == [("kettle", 99999), ("mug", 99998), ("teapot", 3)]
    assert books("SELECT order_id, address FROM labels") == [("order-1", ORDER["address"])] * 2
    assert [run.status async for run in shop.list(flow="shop.Ship")] == ["completed"]


@pytest.mark.parametrize(
    ("changes", "output", "payments"),
    [
        ({"card": "test-declined"}, {"outcome": "refused", "reasons": ["The card was declined."]}, []),
        (
            {"lines": [{"sku": "teapot", "quantity": 2}] * 2},
            {"outcome": "refused", "reasons": ["Out of stock: teapot."]},
            [("void",)],
        ),
        ({"card": "test-down"}, {"outcome": "abandoned"}, [("void",)]),
        ({"answer": {"fault": "The shelf was empty."}}, {"outcome": "abandoned"}, [("void",)]),
        ({"answer": {"payload": {"parcels": 0}}}, {"outcome": "abandoned"}, [("void",)]),
    ],
)
async def test_an_order_that_is_not_shipped_holds_nothing(shop, books, changes, output, payments):
    assert (await fulfil(shop, **changes)).output == output
    assert books("SELECT status FROM payments") == payments
    assert books("SELECT * FROM stock") == FULL_STOCK
    assert books("SELECT * FROM labels") == []


async def test_the_last_teapots_are_sold_once(shop, books):
    teapot = [{"sku": "teapot", "quantity": 1}]
    runs = await asyncio.gather(*(fulfil(shop, f"order-{n}", lines=teapot) for n in range(5)))
    assert sorted(run.output["outcome"] for run in runs) == ["refused"] * 2 + ["shipped"] * 3
    assert books("SELECT status, count(*) FROM payments GROUP BY 1") == [("paid", 3), ("void", 2)]


def test_the_ledger_takes_a_repeated_or_late_request_without_harm(books):
    ledger = runpy.run_path(str(EXAMPLES / "ledger.py"))
    for _ in range(2):
        assert ledger["reserve"]("reserve", "a", [{"sku": "teapot", "quantity": 2}]) == {"ok": True}
        assert ledger["authorize"]("authorize", "a", "visa", 100) == {"ok": True}
        assert ledger["book_label"]("book", "a", "here") == "PARCEL-000001"
        assert ledger["capture"]("capture", "a") == 100
        ledger["release"]("release", "b")
    assert not ledger["reserve"]("late", "b", [{"sku": "teapot", "quantity": 1}])["ok"]
    assert not ledger["authorize"]("later", "b", "visa", 100)["ok"]
    assert books("SELECT free FROM stock WHERE sku = 'teapot'") == [(1,)]
    assert books("SELECT * FROM payments") == [("a", 100, "paid")]


async def test_a_quote(shop):
    assert await shop.call("shop.Quote", BASKET) == {
        "country": "FR",
        "lines": [
            {"sku": "kettle", "quantity": 4, "cents": 13960},
            {"sku": "mug", "quantity": 12, "cents": 10200},
        ],
        "goodsCents": 24160,
        "discountCents": 2416,
        "shippingCents": 790,
        "vatCents": 4507,
        "totalCents": 27041,
    }


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"lines": []}, "requirement-failed"),
        ({"lines": [{"sku": "urn", "quantity": 1}]}, "no product 'urn'"),
        ({"lines": [{"sku": "mug", "quantity": -1}]}, "quantity of mug is -1"),
        ({"country": "AQ"}, "Nothing ships to 'AQ'"),
    ],
)
async def test_a_basket_that_cannot_be_priced(shop, changes, said):
    with pytest.raises(Fault, match=said):
        await shop.call("shop.Quote", BASKET | changes)
