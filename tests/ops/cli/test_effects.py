"""rerun, and the commands and client methods for entities, notifications, deliveries and collections."""

import json
import re

import pytest

from ctrlflow import Client, Engine
from ctrlflow.definitions.fact_types import OWN_TYPES
from ctrlflow.ops.cli.event_text import event_line
from tests.actors.delivery.outside import NOTIFYING, Webhooks, deliveries, notices, set_channels
from tests.actors.task.desk import ask, space, task
from tests.ops.cli.test_tasks import suggested
from tests.support.commands import Commands, bundle, step
from tests.support.nats import refusal
from tests.support.stores import once, sql
from tests.support.xnl import flow, write

FILING = """
async def file(runtime, input, config):
    id, title = input["id"], input["title"]
    for n in range(input.get("count", 1)):
        made = await runtime.create_entity("bug", id, {"title": title, "n": n}, f"About {title}", key=n)
        await runtime.send_notification("tell", id, f"topic {n}", f"{title} {n}", "Have a look", key=n)
        await runtime.ingest_to_collection(id, f"doc {n}", {"text": f"{title} {'odd' if n % 2 else 'even'}"})
    return made
"""


def written(folder, function, code):
    manifest = flow(step(function), name=f"t.{function.title()}")
    write(folder / function, {"manifest.xnl": manifest, "steps.py": code})
    return folder / function


@pytest.fixture(params=["embedded", "remote"])
def cli(request):
    """With no worker up, and with two."""
    return request.getfixturevalue(request.param)


async def file(cli, tmp_path, id, **more):
    input = json.dumps({"id": id, "title": "Jam", **more})
    ran = await cli("run", written(tmp_path, "file", FILING), "--id", id, "--input", input)
    assert ran.code == 0, ran
    return ran.json["output"]


async def paged(cli, name, field, *words):
    """All that the pages of two hold, following each one's cursor."""
    found, cursor = [], ()
    while True:
        page = (await cli(*words, "--limit", 2, *cursor)).json
        assert 0 < len(page[name]) <= 2
        found += [each[field] for each in page[name]]
        if page["next"] is None:
            return found
        cursor = ("--cursor", page["next"])


async def test_a_revised_rerun_updates_what_a_person_has_edited_and_history_says_why(cli, tmp_path, id):
    ticket = (await file(cli, tmp_path, id))["id"]
    changes = ("--fields", '{"owner": "bo", "n": null}', "--append", "Seen\x1b[2J", "--as", "bo")
    edited = await cli.text("entity", "edit", ticket, *changes)
    assert edited.stdout.splitlines()[1:] == [
        *('  title: "Jam"', '  owner: "bo"', ""),
        *("About Jam", "", "Seen\\u001b[2J"),
    ]
    revised = json.dumps({"id": id, "title": "Fire"})
    again = await cli("rerun", id, "--id", f"{id}-2", "--input", revised)
    assert again.json["output"] == {"id": ticket, "type": id, "number": 1, "action": "updated"}
    shown = (await cli("entity", "show", ticket)).json
    assert shown["fields"] == {"title": "Fire", "owner": "bo", "n": 0}
    assert shown["body"] == "About Fire\n\nSeen\x1b[2J"
    assert (await cli("rerun", f"{id}-2")).json["output"]["action"] == "skipped"

    first, second = [(await cli.text("history", run)).stdout for run in (id, f"{id}-2")]
    assert "create_entity bug 0: new. This site has made none, and no model is set up" in first
    assert "send_notification tell 0: new. This topic has not been sent to them." in first
    assert f'create_entity bug 0: duplicate "{ticket}". This site has made or matched it before.' in second
    assert re.search(r'tell 0: duplicate "\w+"\. This topic was sent to them at 20', second)
    assert (await cli.text("watch", id)).stdout == first


async def test_lists_come_in_pages_and_their_items_can_be_shown(cli, tmp_path, id):
    await file(cli, tmp_path, id, count=4)
    await file(cli, tmp_path, other := f"{id} b")
    tickets = [f"{id}-{n}" for n in (4, 3, 2, 1)]
    assert await paged(cli, "entities", "id", "entity", "list", "--type", id) == tickets
    everything = await paged(cli, "entities", "id", "entity", "list")
    assert [each for each in everything if id in each] == [*tickets, f"{other}-1"]

    own = await paged(cli, "notifications", "id", "notification", "list", "--recipient", f"user:{id}")
    everyones = await paged(cli, "notifications", "id", "notification", "list")
    assert (len(set(own)), [each for each in everyones if each in own]) == (4, own)
    shown = (await cli.text("notification", "show", own[0])).stdout
    assert shown.startswith(f"To: {id}\n") and shown.endswith("Title: Jam 3\n\nHave a look\n")

    assert {id, other} <= set(await paged(cli, "collections", "name", "collection", "list"))
    documents = ("documents", "key", "collection", "documents", id)
    assert await paged(cli, *documents) == ["doc 0", "doc 1", "doc 2", "doc 3"]
    assert await paged(cli, *documents, "--search", "JAM") == ["doc 3", "doc 2", "doc 1", "doc 0"]
    assert await paged(cli, *documents, "--search", "odd jam") == ["doc 3", "doc 1"]
    assert json.loads((await cli.text("collection", "show", id, "doc 1")).stdout) == {"text": "Jam odd"}


async def test_the_next_page_is_a_command_to_paste_and_mistakes_are_refused(embedded, tmp_path):
    for noun in ("entity", "notification", "delivery", "collection"):
        assert (await embedded.text(noun, "list")).stdout.startswith("No ")
    await file(embedded, tmp_path, "a b", count=2)
    for words, last in [
        (("entity", "list", "--type", "a b"), "a b-1"),
        (("notification", "list", "--recipient", "a b"), "Jam 0"),
        (("collection", "documents", "a b", "--search", "jam doc"), "doc 0"),
    ]:
        first = await embedded.text(*words, "--limit", 1)
        [more] = suggested(first.stderr)
        assert last not in first.stdout and last in (await Commands().text(*more)).stdout
    for words, refused in [
        (("rerun", "nobody"), (1, "run-not-found")),
        (("rerun", "a b", "--id", "a b"), (1, "run-conflict")),
        (("entity", "show", "a b-9"), (1, "entity-not-found")),
        (("entity", "edit", "a b-9", "--body", "x"), (1, "entity-not-found")),
        (("entity", "edit", "a b-1", "--body", "x", "--as", "group:g"), (1, "invalid-account")),
        (("notification", "show", "x"), (1, "notification-not-found")),
        (("delivery", "settle", "x", "resend"), (1, "delivery-not-found")),
        (("collection", "documents", "x"), (1, "collection-not-found")),
        (("collection", "show", "a b", "x"), (1, "document-not-found")),
    ]:
        assert (await embedded(*words)).refusal == refused
    for changes in ((), ("--fields", "[1]"), ("--fields", "{")):
        assert (await embedded("entity", "edit", "a b-1", *changes)).code == 2


async def test_the_client_has_all_of_it(embedded, tmp_path):
    await file(embedded, tmp_path, "t", count=2)
    async with Client(data=tmp_path / "data") as client:
        again = await client.result((await client.rerun("t", {"id": "t", "title": "Fire"})).id)
        assert again.output["action"] == "updated"
        assert (await client.edit_entity("t-1", body=""))["body"] == ""
        await client.edit_entity("t-1", {"n": False})  # from 0, which to Python is the same
        assert (await client.entity("t-1"))["fields"]["n"] is False
        assert [each["fields"]["title"] async for each in client.entities("t")] == ["Jam", "Fire"]
        assert [each["title"] async for each in client.notifications("t")] == ["Jam 1", "Jam 0"]
        assert [each async for each in client.collections()] == [{"name": "t"}]
        assert [each["key"] async for each in client.documents("t", search="fire")] == ["doc 0"]
        assert (await client.document("t", "doc 1"))["document"] == {"text": "Jam odd"}
        assert (await refusal(anext(client.deliveries("lost")))).code == "invalid-request"
        assert (await refusal(client.edit_entity("t-1", {"n": {1}}))).code == "invalid-request"


async def test_with_no_worker_a_command_stays_until_all_is_sent_and_another_settles(embedded, tmp_path):
    with Webhooks() as webhooks:
        webhooks.status = 500
        set_channels(tmp_path / "data", webhooks.channel("hook", "ana"))
        titles = [f"n{n}" for n in range(5)]
        input = json.dumps(notices("ana", *titles))
        assert (await embedded("run", written(tmp_path, "notify", NOTIFYING), "--input", input)).code == 0
        failed = await paged(embedded, "deliveries", "title", "delivery", "list", "--status", "failed")
        assert sorted(failed) == sorted(titles)

        webhooks.status = 200
        [resend] = suggested((await embedded.text("delivery", "list")).stderr)
        assert (await Commands().text(*resend)).code == 0
        [delivered] = (await embedded("delivery", "list", "--status", "delivered")).json["deliveries"]
        assert (delivered["attempts"], len(webhooks.got)) == (2, 6)
        assert (await Commands()(*resend)).refusal == (1, "delivery-settled")


async def test_with_no_worker_a_task_reaches_its_holders_channel(embedded, tmp_path):
    claim = bundle(tmp_path, "Claim", ask("a"), root="BPCtrlFlow", children=space(task("a")))
    with Webhooks() as webhooks:
        set_channels(tmp_path / "data", webhooks.channel("ana", "ana"), webhooks.channel("bo", "bo"))
        await embedded("run", claim, "--id", "r")
        assert webhooks.got == [("ana", "a")]
        await embedded("task", "delegate", "r", "a", "--as", "ana", "--to", "bo")
        assert webhooks.got == [("ana", "a"), ("bo", "a")]


MATCHING = """
async def match(runtime, input, config):
    for name in ("mine", "mine", "theirs"):
        await runtime.create_entity(name, "bug", {name: len(input)}, "Text")
        input += "x"
    await runtime.send_notification("tell", "ana", "t", "Two\\nlines")
    await runtime.upsert_context_card("k", "Card", "Text")
"""


async def test_watch_has_a_line_for_every_kind_of_event_of_effects(tmp_path, monkeypatch):
    async def settle(status, outcome):
        [delivery] = await once(lambda: deliveries(engine, status))
        await engine.settle_delivery(delivery["id"], outcome)

    data, chat = tmp_path / "data", {"chat": lambda runtime, input, config: "bug-1"}
    with Webhooks() as good, Webhooks() as bad:
        bad.status = 500
        set_channels(data, good.channel("good", "ana"), bad.channel("bad", "ana"))
        async with Engine(written(tmp_path, "match", MATCHING), data=data, ai_operations=chat) as engine:
            await engine.result((await engine.start("t.Match", "")).id)
            await engine.edit_entity("bug-1", body="New", who="bo")
            await once(lambda: deliveries(engine, "delivered"))
            await once(lambda: deliveries(engine, "failed"))
            bad.answering.clear()
            monkeypatch.setattr("ctrlflow.ports.channels.apprise._SEND_S", 0.01)
            await settle("failed", "resend")
            await settle("unknown", "skipped")
    events = [
        json.loads(event) for (event,) in await sql(str(data / "store.sqlite"), "SELECT event FROM facts")
    ]
    lines = {event["type"]: event_line(event, with_id=True) for event in events}
    assert set(
        filter(re.compile(r"effect|\.ai\.|entity|notification|delivery|collection").search, OWN_TYPES)
    ) <= set(lines)
    assert not any("\n" in line for line in lines.values())
    for type, said in {
        "run.ai.called": "match theirs",
        "entity.merged": '{"mine":1,"theirs":2}',
        "entity.edited": "by user:bo",
        "notification.sent": '"Two\\nlines"',
        "delivery.unknown": 'to ana  "Two\\nlines"  The service had not answered',
        "delivery.skipped": "An operator said so.",
        "collection.ingested": '"k"  created',
    }.items():
        assert said in lines[f"ctrlflow.{type}"]
