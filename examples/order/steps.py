"""The order's steps. Those that wait on the ledger are plain functions, which run on threads."""

import ledger

from ctrlflow import Fault


async def accept(runtime, order, config):
    # Each output replaces the value that passes down the flow, so what is needed later goes in the state.
    for field in ("card", "address"):
        if not isinstance(order.get(field), str):
            raise Fault("invalid-order", f"The order has no {field}. Give it as text.", retryable=False)
        runtime.state[field] = order[field]
    return order


def reserve(runtime, quote, config):
    return ledger.reserve(runtime.idempotency_key, runtime.run_id, quote["lines"])


def authorize(runtime, quote, config):
    # A timeout does not say whether the money is held. The next attempt has the same key, so it cannot
    # be held twice.
    try:
        return ledger.authorize(
            runtime.idempotency_key, runtime.run_id, runtime.state["card"], quote["totalCents"]
        )
    except TimeoutError:
        raise Fault("gateway-timeout", "The payment gateway did not answer.") from None


async def is_refused(runtime, lanes, config):
    return not all(lane["ok"] for lane in lanes.values())


def release(runtime, value, config):
    ledger.release(runtime.idempotency_key, runtime.run_id)
    return value


async def refusal(runtime, lanes, config):
    return {"outcome": "refused", "reasons": [lane["reason"] for lane in lanes.values() if not lane["ok"]]}


async def consignment(runtime, packed, config):
    parcels = 1 if packed is None else packed["parcels"]
    return {"order": runtime.run_id, "address": runtime.state["address"], "parcels": parcels}


def capture(runtime, shipment, config):
    cents = ledger.capture(runtime.idempotency_key, runtime.run_id)
    return {"outcome": "shipped", "paidCents": cents, "tracking": shipment["tracking"]}
