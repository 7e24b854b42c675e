"""Books a label for each parcel. Each item of a ForEach has an idempotency key of its own."""

import ledger

from ctrlflow import Fault


async def parcels(runtime, consignment, config):
    count = consignment["parcels"]
    if type(count) is not int or not 1 <= count <= 50:
        raise Fault("invalid-consignment", f"There are {count!r} parcels. Give 1 to 50.", retryable=False)
    return [consignment] * count


def book(runtime, parcel, config):
    return ledger.book_label(runtime.idempotency_key, parcel["order"], parcel["address"])


async def shipment(runtime, tracking, config):
    return {"tracking": tracking}
