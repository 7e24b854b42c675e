"""The two upserts, and reading and searching what they keep."""

import pytest

from tests.actors.effects.calls import STEP, card, do, document, told
from tests.support.stores import DATABASES, empty_store


async def test_an_upsert_leaves_one_document_and_tells_only_of_changes(world):
    async def work(runtime, input, config):
        places = [("notes", "k"), ("context-cards", 7), ("notes", "none"), ("none", "k")]
        return [await runtime.read_collection(*place) for place in places]

    calls = [
        document(document=1),
        document(document=1),
        document(document=False),
        card(7),
        card("7", body="B"),
    ]
    actions = [(await do(world, each))["action"] for each in calls]
    assert actions == ["created", "skipped", "updated", "created", "updated"]
    assert (await world.run(STEP, work=work)).output == [False, {"title": "Leak", "body": "B"}, None, None]
    assert len(await told(world, "collection.ingested")) == 4


MANY = " ".join(f"word{n}" for n in range(40))
DOCUMENTS = {
    "en": {"title": "The boiler LEAKS", "tags": ["snake_case", 42], "nul": "a\0b"},
    "de": "Die Straße am Café leaks",
    "ru": "Котёл протекает",
    "el": "Ο λέβητας στάζει",
    "zh": "地下室的锅炉从昨天晚上开始一直漏水",
    "ja": "ボイラーが漏れています",
    "ko": "보일러가 샙니다",
    "th": "หม้อน้ำรั่ว",
    "km": "ទឹកលេចធ្លាយ",
    "hi": "बॉयलर से पानी टपकता है",
    "ar": "كَتَبَ الرسالة",
    "he": "שָׁלוֹם עולם",
    "many1": MANY,
    "many2": MANY.replace("word39", ""),
    "many3": MANY.replace("word39", ""),
    "many4": MANY.replace("word38", ""),
    "old": "Draft",
}
FOUND = {
    "leaks": "en de",
    "boiler, Leaks!": "en",
    "case 42": "en",
    "boiler café": "",
    "title": "",
    "STRASSE cafe": "de",
    "КОТЕЛ": "ru",
    "ΛΕΒΗΤΑΣ": "el",
    "锅炉": "zh",
    "水": "zh",
    "炉锅": "",
    "锅炉从昨天晚上开始一直": "zh",
    "ﾎﾞｲﾗｰ": "ja",
    "보일러": "ko",
    "รั่ว": "th",
    "លេច": "km",
    "पानी": "hi",
    "पान": "",
    "كتب": "ar",
    "שלום": "he",
    MANY: "many1",
    "draft": "",
    "final": "old",
    " ?\0\ud800": "",
}


@pytest.mark.parametrize("database", DATABASES)
async def test_a_search_finds_those_with_every_word_in_any_script(world, database):
    async def work(runtime, input, config):
        for key, text in [*DOCUMENTS.items(), ("old", "Final")]:
            await runtime.ingest_to_collection("notes", key, text)
        await runtime.ingest_to_collection("other", "x", "leaks")
        for text in FOUND:
            found[text] = " ".join(each["key"] for each in await runtime.search_collection("notes", text, 2))
        return await runtime.search_collection("notes", "leaks", 1)

    found, world.options["store"] = {}, await empty_store(database, world.folder)
    run = await world.run(STEP, work=work)
    assert (run.fault, found) == (None, FOUND)
    assert run.output == [{"key": "en", "document": DOCUMENTS["en"]}]


async def test_a_document_is_found_by_its_first_ten_thousand_words(world):
    await do(world, document(document=" ".join(f"w{n}" for n in range(12_000))))
    assert world.sql("SELECT count(*), sum(word = 'w9998'), sum(word = 'w9999') FROM words") == [
        (10_000, 1, 0)
    ]
