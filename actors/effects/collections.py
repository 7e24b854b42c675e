"""Collections: documents by key, which flows write, read back and search."""

from typing import Any

import msgspec

from ctrlflow.actors.effects.caller import Caller
from ctrlflow.actors.effects.drafts import Draft, Reader, check_size, read_record
from ctrlflow.actors.effects.words import words_of
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.messages import Tell

COLLECTION = "collection"  # by name
DOCUMENT = "document"  # listed under its collection, by key
MOST_FOUND = 1000
_MOST_WORDS = 32  # that the store is asked for. Any others are looked for in what it finds
_SAMPLE = 200  # of those that have each word, to find the rarest


class Document(msgspec.Struct, rename="camel"):
    collection: str
    key: str
    document: Any
    updated_at: str
    run: str

    def shown(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


async def ingest(draft: Draft, collection: str, key: str, document: object, caller: Caller) -> dict[str, Any]:
    check_size(document, f"The document {key!r}", caller.limits)
    before = await draft.get(DOCUMENT, _key(collection, key), Document)
    action = "updated" if before else "created"
    if before and _canonical(before.document) == _canonical(document):
        action = "skipped"
    else:
        if not before and not await draft.get(COLLECTION, collection, str):
            draft.put(COLLECTION, collection, collection)
        stored = Document(collection, key, document, timestamp(caller.now()), caller.run)
        draft.put(DOCUMENT, _key(collection, key), stored, collection, key)
        draft.reword(
            _shelf(collection),
            key,
            words_of((key, before.document)) if before else (),
            words_of((key, document)),
        )
        data = {"collection": collection, "key": key, "action": action, "run": caller.run}
        draft.post(COLLECTION, collection, Tell("ingested", data))
    return {"collection": collection, "key": key, "action": action}


async def read(reader: Reader, collection: str, key: str) -> Document | None:
    return await Draft(reader).get(DOCUMENT, _key(collection, key), Document)


async def search(
    reader: Reader, collection: str, text: str, most: int, before: str | None = None
) -> list[Document]:
    """Those that have every word of the text, from the last key to the first."""
    shelf, words = _shelf(collection), list(words_of(text))
    words, others = words[:_MOST_WORDS], set(words[_MOST_WORDS:])
    if len(words) > 1:
        counts = {word: len(await reader.with_words(shelf, [word], before, _SAMPLE)) for word in words}
        words.sort(key=counts.__getitem__)
    found: list[Document] = []
    while words and len(found) < most and (keys := await reader.with_words(shelf, words, before, most)):
        for record in sorted(await reader.ranked(DOCUMENT, collection, keys), key=lambda r: r.rank)[::-1]:
            each = read_record(record, Document)
            if not others or others.issubset(words_of((each.key, each.document))):
                found.append(each)
        if len(keys) < most:
            break
        before = keys[-1]
    return found[:most]


def _key(collection: str, key: str) -> str:
    return f"{collection}\n{key}"


def _shelf(collection: str) -> str:
    return f"{COLLECTION} {collection}"


def _canonical(document: object) -> bytes:
    return msgspec.json.encode(document, order="sorted")
