"""Prices a basket. Money is in whole cents."""

from ctrlflow import Fault


async def has_lines(runtime, basket, config):
    return bool(basket.get("lines"))


async def price_lines(runtime, basket, catalogue):
    lines = []
    for line in basket["lines"]:
        sku, quantity = line.get("sku"), line.get("quantity")
        if sku not in catalogue:
            raise invalid(f"There is no product {sku!r}. Choose from {', '.join(catalogue)}.")
        if type(quantity) is not int or quantity < 1:
            raise invalid(f"The quantity of {sku} is {quantity!r}. Give a whole number above 0.")
        lines.append({"sku": sku, "quantity": quantity, "cents": catalogue[sku] * quantity})
    goods = sum(line["cents"] for line in lines)
    return {"country": basket.get("country"), "lines": lines, "goodsCents": goods, "discountCents": 0}


async def is_bulk(runtime, quote, bulk):
    return quote["goodsCents"] >= bulk["fromCents"]


async def discount(runtime, quote, bulk):
    return {**quote, "discountCents": percent_of(quote["goodsCents"], bulk["percent"])}


async def total(runtime, quote, countries):
    if quote["country"] not in countries:
        raise invalid(f"Nothing ships to {quote['country']!r}. Choose from {', '.join(countries)}.")
    country = countries[quote["country"]]
    net = quote["goodsCents"] - quote["discountCents"] + country["shippingCents"]
    vat = percent_of(net, country["vatPercent"])
    return {**quote, "shippingCents": country["shippingCents"], "vatCents": vat, "totalCents": net + vat}


def percent_of(cents, percent):
    return (cents * percent + 50) // 100


def invalid(message):
    return Fault("invalid-basket", message, retryable=False)
