"""Runs that call one capability, and what they leave behind."""

import json

STEP = "<Run #a { src = @work }>"
CALL = "<Run #a { src = @call }>"


async def call(runtime, input, config):
    return await getattr(runtime, input["capability"])(**input["arguments"])


def entity(**arguments):
    given = {"name": "bug", "type": "ticket", "fields": {"title": "It leaks"}}
    return {"capability": "create_entity", "arguments": given | arguments}


def notice(**arguments):
    given = {"name": "tell", "recipient": "ops", "topic": "leak", "title": "It leaks"}
    return {"capability": "send_notification", "arguments": given | arguments}


def document(key="k", document="It leaks", collection="notes"):
    given = {"collection": collection, "key": key, "document": document}
    return {"capability": "ingest_to_collection", "arguments": given}


def card(key="k", title="Leak", body="It leaks"):
    return {"capability": "upsert_context_card", "arguments": {"key": key, "title": title, "body": body}}


async def start(world, input, scope=None, flow="t.Call"):
    """A run that makes the call which the input describes."""
    await world.boot(settle=False)
    if not await world.engine._station.around.store.deployed([flow]):
        await world.deploy(CALL, flow, call=call)
    return await world.start(flow, input, scope=scope)


async def do(world, input, scope=None, flow="t.Call"):
    run = await start(world, input, scope, flow)
    assert run.status == "completed", run.fault
    return run.output


async def rerun(world, run, *input):
    return await world.find((await world.engine.rerun(run.id, *input)).id)


async def entities(world, type=None):
    """Oldest first."""
    return [each async for each in world.engine.entities(type)][::-1]


async def notifications(world, recipient=None):
    return [each async for each in world.engine.notifications(recipient)]


async def told(world, type):
    """The data of the Facts of that type, on either database."""
    rows = await world.engine._station.around.store.facts_between(0, 10**9, 10**6, of_runs=False)
    facts = [json.loads(event) for *_, event in rows]
    return [fact["data"] for fact in facts if fact["type"] == f"ctrlflow.{type}"]


class Model:
    """Gives the reply that it is set to, or by default the first candidate."""

    def __init__(self, world, reply=None):
        self.reply, self.asked = reply, []
        world.options["ai_operations"] = {"chat": self.chat}

    async def chat(self, runtime, input, config):
        self.asked.append(question := json.loads(input["prompt"]))
        if callable(self.reply):
            return await self.reply()
        return question["candidates"][0]["id"] if self.reply is None else self.reply
