"""`effect://` steps, and the Facts that records emit."""

from tests.actors.automation.bindings import automation, bind_all, data_of
from tests.actors.effects.calls import Model, card, do, entities, entity, notice, notifications, rerun


def step(capability, config, id="e"):
    return f'<Run #{id} {{ src = "effect://{capability}" config = {{ {config} }} }}>'


async def test_a_step_takes_an_entitys_fields_and_body_from_its_input(world):
    run = await world.run(
        step("create_entity", 'name = "bug" type = "ticket"'), {"title": "Leak", "body": "A"}
    )
    assert run.output == {"id": "ticket-1", "type": "ticket", "number": 1, "action": "created"}
    assert [(e["fields"], e["body"]) for e in await entities(world)] == [({"title": "Leak"}, "A")]
    await rerun(world, run, {"fields": {"size": 2}, "body": "B", "other": 1})
    assert [(e["fields"], e["body"]) for e in await entities(world)] == [({"title": "Leak", "size": 2}, "B")]
    assert (await rerun(world, run, "text")).fault["code"] == "invalid-effect"


async def test_the_config_points_into_the_input_and_goes_before_it(world):
    sending = step(
        "send_notification", 'name = "n" key = "input://a/id" topic = "input://a/id" recipient = "ops"'
    )
    items = [{"a": {"id": n}, "title": "input://a/id", "recipient": "other"} for n in (1, 2, 1)]
    run = await world.run(f"<ForEach #each {{ when = @same }} [ {sending} ]>", items)
    assert [each["action"] for each in run.output] == ["sent", "sent", "skipped"]
    sent = {(each["topic"], each["title"]) for each in await notifications(world, "ops")}
    assert sent == {("1", "input://a/id"), ("2", "input://a/id")}
    fault = (await world.start(input=[{"title": "T"}])).fault
    assert (fault["code"], fault["retryable"]) == ("invalid-input-ref", False)


async def test_both_upserts_are_steps(world):
    given = {"id": 7, "key": "k", "title": "Leak", "body": "It leaks"}
    await world.run(step("ingest_to_collection", 'collection = "notes" key = "input://id"'), given)
    await world.run(step("upsert_context_card", 'title = "Fixed"'), given)
    assert (await world.engine.document("notes", "7"))["document"] == given
    assert (await world.engine.document("context-cards", "k"))["document"] == {
        "title": "Fixed",
        "body": "It leaks",
    }


async def test_each_records_facts_reach_an_automation_and_what_is_skipped_has_none(world, monkeypatch):
    monkeypatch.setattr("ctrlflow.actors.host.listeners.TRUSTED_S", 0)
    Model(world)
    note = '<EmitFact { type = "noted" data = "fact://type" }>'
    kinds = ("entity", "notification", "collection")
    await bind_all(world, *(automation(f"ctrlflow.{kind}.*", note, name=f"t.{kind}") for kind in kinds))
    odd = {"type": "a ticket.*>/é"}
    for each in (entity(**odd), entity(**odd, body="More"), notice(recipient="a b.>"), card()):
        await do(world, each, "job")
        await do(world, each, "job")
    made = await do(world, entity(**odd, body="Other"))
    await world.engine.edit_entity(made["id"], {"size": 1})
    await world.settle()
    assert [type.removeprefix("ctrlflow.") for type in data_of(world)] == [
        *("entity.created", "entity.updated", "notification.sent", "collection.ingested"),
        *("entity.merged", "entity.edited"),
    ]
