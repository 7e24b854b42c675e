"""What the doctor checks of channels and the model. It sends nothing to either."""

from contextlib import ExitStack

from ctrlflow.actors.delivery.kind import DELIVERIES
from ctrlflow.actors.delivery.routes import routes_for
from ctrlflow.ops.api import requests
from ctrlflow.ops.api.lists import page_of
from ctrlflow.ops.doctor.finding import Finding, Findings
from ctrlflow.ops.outfitting import channels_for, check_model
from ctrlflow.ops.settings import Settings
from ctrlflow.ports.store import Store

_MOST_COUNTED = 100


async def channels(settings: Settings, store: Store | None) -> Findings:
    """Says nothing where there are none."""
    with ExitStack() as stack:
        opened = channels_for(settings, stack)
    own, routes = opened.by_name if opened else {}, await routes_for(opened, store) if store else {}
    if lacking := [name for name in routes if name not in own]:
        message = f"The store sends to channels that these settings lack: {', '.join(lacking)}."
        remedy = (
            "Give every worker the file with --channels. To be rid of them, start one with an empty file."
        )
        yield Finding("channels", "warning", message, "channel-missing", remedy)
    elif own:
        yield Finding("channels", "ok", f"Apprise knows the address of {', '.join(own)}.")
    page = requests.Page(limit=_MOST_COUNTED)
    if store and (found := await page_of(store, DELIVERIES, ("unknown", "failed"), page))[0]:
        message = f"Deliveries that wait for an operator: {len(found[0])}{' or more' * bool(found[1])}."
        yield Finding("channels", "warning", message, "deliveries-unsettled", "See `ctrlflow delivery list`.")


async def model(settings: Settings) -> Findings:
    if settings.ai.url or settings.ai.model:
        check_model(settings.ai)
        yield Finding(
            "model", "ok", "Its settings are whole, and the extra ai is installed. It was not asked."
        )
