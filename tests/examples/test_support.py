"""Support mail: one ticket for each matter, and one notification a day."""

import json

from tests.support.commands import Commands
from tests.support.model_server import ModelServer, equip, reply, says
from tests.support.pages import ROOT

EXAMPLE = ROOT / "examples/support"
MAIL = json.loads((EXAMPLE / "input.json").read_text())


def by_subject(heard):
    question = json.loads(heard.prompt)
    if "candidates" in question:
        summary = question["new"]["fields"]["summary"]
        same = (each["id"] for each in question["candidates"] if each["fields"]["summary"] == summary)
        return says(next(same, "none"))
    area = "delivery" if "parcel" in question["text"] else "billing"
    return says(json.dumps({"area": area, "urgent": False, "summary": question["subject"]}))


async def test_a_matter_has_one_ticket_and_its_owner_hears_of_it_once_a_day(world, monkeypatch):
    async def receive(**changes):
        await world.publish("fact", "mail.received", MAIL | changes)

    async def filed():
        tickets = [ticket async for ticket in world.engine.entities()]
        told = [notification["title"] async for notification in world.engine.notifications()]
        return {
            ticket["id"]: (await world.engine.entity(ticket["id"]))["body"] for ticket in tickets
        }, sorted(told)

    async with ModelServer() as server:
        server.script, server.otherwise = [reply({}, 503)], by_subject
        equip(world, monkeypatch, server.url)
        await world.boot()
        await world.engine.deploy(EXAMPLE)
        await receive()
        await world.advance(seconds=2)
        await receive(text="Any news?")
        first = ["ticket-1 created: Charged twice"]
        assert await filed() == ({"ticket-1": f"Latest mail, from {MAIL['from']}:\n\nAny news?"}, first)
        assert len(server.heard) == 3  # the thread remembers its ticket, so no match was asked for

        await receive(thread="thread-2", text="I too see two charges for order 4711.")
        tickets, told = await filed()
        assert (list(tickets), told) == (["ticket-1"], first)
        assert "Any news?" in tickets["ticket-1"] and "I too see" in tickets["ticket-1"]

        await world.advance(hours=24)
        await receive(text="Still nothing?")
        await receive(text="Hello?")
        await receive(thread="thread-3", subject="Lost", text="Where is my parcel?")
        tickets, told = await filed()
        assert sorted(tickets) == ["ticket-1", "ticket-2"]
        assert "Hello?" in tickets["ticket-1"] and "I too see" in tickets["ticket-1"]
        assert told == [*first, "ticket-1 updated: Charged twice", "ticket-2 created: Lost"]


async def test_with_no_model_it_says_what_to_set(tmp_path, monkeypatch):
    for name in ("CTRLFLOW_AI_URL", "CTRLFLOW_AI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    ended = await Commands("--data", tmp_path).text("run", EXAMPLE, "--input", f"@{EXAMPLE / 'input.json'}")
    assert ended.code == 1
    for name in ("CTRLFLOW_AI_URL", "CTRLFLOW_AI_MODEL", "CTRLFLOW_AI_API_KEY"):
        assert name in ended.stdout + ended.stderr
