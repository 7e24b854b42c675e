"""Deploys Automations in a World, and reads what they did."""

import json

from ctrlflow.definitions.dates import read_date
from tests.support.xnl import write

WAIT = '<ExternalJob #job { signalKind = "k" signalKey = "go" }>'
NOTE = '<EmitFact { type = "noted" data = "fact://data" }>'


def start(more="", flow="t.Flow", scheme="work"):
    return f'<StartFlow {{ flow = "{scheme}-ctrl-flow://{flow}" {more} }}>'


def check(path, test):
    return f'<Check {{ value = "fact://{path}" {test} }}>'


def automation(on, then=NOTE, when="", name="t.A"):
    """`on` is a pattern, or the attributes of On."""
    on = on if "=" in on else f'fact = "{on}"'
    when = when and f"<When [ {when} ]>"
    meta = 'apiVersion="depa.flows/v1" version="1.0.0"'
    return f"<Automation #{name} {meta} ( <On {{ {on} }}> {when} <Then [ {then} ]> )>"


def written(world, *automations):
    folder = world.folder / "automations" / str(len(list(world.folder.glob("automations/*"))))
    write(folder, {f"{n}.xnl": text for n, text in enumerate(automations)})
    return folder


async def bind_all(world, *automations):
    await world.boot(settle=False)
    revisions = await world.engine.deploy(written(world, *automations))
    await world.settle()
    return revisions


async def bind(world, on, then=NOTE, when="", name="t.A"):
    """Returns the revision."""
    return (await bind_all(world, automation(on, then, when, name)))[name]


async def tell(world, type, data=None, **attributes):
    await world.engine.publish(type, data, **attributes)
    await world.settle()


def cloud_event(type="x", id="e-1", **more):
    return {"specversion": "1.0", "id": id, "source": "/shop", "type": type, **more}


async def firings(world, name="t.A", status=None):
    """Oldest first."""
    return [firing async for firing in world.engine.firings(name, status=status)][::-1]


async def outcomes(world, name="t.A"):
    return [firing["code"] or firing["status"] for firing in await firings(world, name)]


async def retry(world, *ids, name="t.A", missed=False):
    await world.engine.retry_firings(name, *ids, missed=missed)
    await world.settle()


async def run_ids(world):
    return sorted([run.id async for run in world.engine.list()])


def stored(world, type):
    """The Facts of that type, in the order of their commits."""
    facts = [json.loads(event) for (event,) in world.sql("SELECT event FROM facts ORDER BY position")]
    return [fact for fact in facts if fact["type"] == type]


def data_of(world, type="noted"):
    return [fact["data"] for fact in stored(world, type)]


async def go_to(world, time):
    await world.advance(ms=read_date(time) - world.clock.now())
