"""The operations that read collections."""

from ctrlflow.actors.effects import collections
from ctrlflow.actors.effects.collections import COLLECTION, DOCUMENT, Document
from ctrlflow.actors.effects.drafts import read_record
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.api import requests
from ctrlflow.ports.store import Store


class Collections:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def list_collections(self, request: requests.Page) -> object:
        names = [
            record.key
            for record in await self._store.records_of(COLLECTION, request.cursor, request.limit + 1)
        ]
        return {
            "collections": [{"name": name} for name in names[: request.limit]],
            "next": names[-2] if len(names) > request.limit else None,
        }

    async def documents(self, request: requests.ListDocuments) -> object:
        name, most = request.collection, request.limit + 1
        if request.search is None:
            records = await self._store.records_at(DOCUMENT, name, request.cursor, most)
            found = [read_record(record, Document) for record in records]
        else:
            found = await collections.search(self._store, name, request.search, most, request.cursor)
        if not (found or await self._store.records([(COLLECTION, name)])):
            raise _not_found(f"collection {shorten(name)!r}", "collection list")
        return {
            "documents": [document.shown() for document in found[: request.limit]],
            "next": found[-2].key if len(found) == most else None,
        }

    async def document(self, request: requests.AboutDocument) -> object:
        if document := await collections.read(self._store, request.collection, request.key):
            return document.shown()
        raise _not_found(
            f"document {shorten(request.key)!r} in {shorten(request.collection)!r}", "collection documents"
        )


def _not_found(what: str, command: str) -> CtrlflowError:
    return CtrlflowError(
        f"{what.split()[0]}-not-found", f"There is no {what}. `ctrlflow {command}` shows them."
    )
