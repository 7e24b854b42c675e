"""An undo names the order, not what its step returned, since that result may never have been stored."""

from provider.client import ask


async def reserve(runtime, order, config):
    await ask(runtime, "reserve", reference=runtime.run_id, sku=order["sku"])
    return order


async def charge(runtime, order, config):
    payment = await ask(runtime, "charge", reference=runtime.run_id, card=order["card"], cents=order["cents"])
    return {**order, "paymentId": payment["id"]}


async def is_paid(runtime, order, config):
    return order["payment"]["status"] == "paid"


async def ship(runtime, order, config):
    parcel = await ask(runtime, "ship", reference=runtime.run_id, address=order["address"])
    return {"paymentId": order["paymentId"], "tracking": parcel["id"]}


async def recall(runtime, order, config):
    await ask(runtime, "recall", reference=runtime.run_id)


async def refund(runtime, order, config):
    await ask(runtime, "refund", reference=runtime.run_id)


async def release(runtime, order, config):
    await ask(runtime, "release", reference=runtime.run_id)
