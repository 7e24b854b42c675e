"""A call that cannot be right fails for good, says what is wrong, and leaves no record."""

from datetime import datetime

from ctrlflow import Fault, Verdict
from tests.actors.effects.calls import STEP, call, card, do, document, entities, entity, notice, start


def asking(capability, **arguments):
    return {"capability": capability, "arguments": arguments}


def step(**arguments):
    return asking("step", **{"name": "s", "args": 0, "fn": lambda: 0} | arguments)


def deciding(verdict):
    return asking("once", name="o", args=0, decide=lambda: verdict, act=lambda verdict: 0)


BAD = "invalid-effect"
MISTAKES = [
    *((entity(name=name), BAD, "name") for name in ("", None, 7, "a\nb", "x" * 201, "\ud800")),
    *((entity(key=key), BAD, "key") for key in ("", True, 1.5, ["a"], "a\0", "\ud800", 10**5000)),
    *((entity(on_duplicate=policy), BAD, '"create_new"') for policy in ("link", None)),
    *((entity(fields=fields), BAD, "fields") for fields in (None, [], {1: 2})),
    *((entity(fields={"a": value}), BAD, "entity") for value in (object(), float("nan"), "\ud800")),
    *((entity(type=type), BAD, "type") for type in ("", "\ud800")),
    (entity(body=7), BAD, "body"),
    (entity(body="x" * 2000), "value-too-large", "RECORD"),
    *(
        (notice(**{name: bad}), BAD, "notification")
        for name in ("recipient", "topic")
        for bad in ("", "\ud800")
    ),
    (notice(body="x" * 64_001), BAD, "body"),
    (notice(window="yearly"), BAD, '"daily"'),
    *((notice(timezone=zone), BAD, "zone") for zone in ("Mars/Base", "", "Europe", "localtime", "a\0")),
    *((notice(window="daily", window_at=at), BAD, "window_at") for at in ("soon", datetime(2027, 1, 1))),
    (notice(window="daily", window_at="9999-12-31T23:59:59Z", timezone="Asia/Tokyo"), BAD, "window_at"),
    (document(key=None), BAD, "key"),
    (document(document={1, object()}), BAD, "document"),
    (document(document="x" * 2000), "value-too-large", "RECORD"),
    (card(title=""), BAD, "title"),
    (asking("read_collection", collection="notes", key="\ud800"), BAD, "key"),
    *(
        (asking("search_collection", collection="c", text="a", limit=n), BAD, "limit")
        for n in (0, 1001, True)
    ),
    (asking("search_collection", collection="c", text=None), BAD, "text"),
    (step(name=None), BAD, "name"),
    (step(args=object()), BAD, "args"),
    (step(fn="result"), BAD, "function"),
    (step(fn=lambda: object()), "output-not-data", "result"),
    *((deciding(verdict), BAD, "verdict") for verdict in (None, "duplicate", Verdict("link"))),
    (deciding(Verdict("duplicate", object())), BAD, "verdict"),
    (deciding(Verdict("duplicate", "x" * 100_000)), "value-too-large", "id"),
]


async def test_each_mistake_is_named(world):
    async def work(runtime, input, config):
        for number, (mistake, code, named) in enumerate(MISTAKES):
            try:
                wrong[number] = await call(runtime, mistake, {})
            except Exception as error:
                told = isinstance(error, Fault) and (error.code, error.retryable) == (code, False)
                if not (told and named.lower() in error.message.lower()):
                    wrong[number] = error

    wrong, world.limits["max_record_bytes"] = {}, 1000
    assert ((await world.run(STEP, work=work)).status, wrong) == ("completed", {})
    assert world.sql("SELECT kind FROM records WHERE kind != 'site'") == []


async def test_an_entity_does_not_grow_past_the_limit(world):
    world.limits["max_record_bytes"] = 1000
    await do(world, entity(fields={"a": "x" * 600}), "job")
    assert (await start(world, entity(fields={"b": "x" * 600}), "job")).fault["code"] == "value-too-large"
    await do(world, entity(fields={"c": 1}), "job")
    assert [list(each["fields"]) for each in await entities(world)] == [["a", "c"]]
