"""Entities: tickets and other records, of which a site makes one however often it is reached."""

from typing import Any

import msgspec

from ctrlflow.actors.effects.drafts import Draft, check_size
from ctrlflow.actors.effects.words import words_of
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Tell
from ctrlflow.definitions.values import encode

ENTITY = "entity"  # listed under its type, by number
TYPE = "entity-type"  # how many it has
_WORDS_KEPT = 48


class Entity(msgspec.Struct, rename="camel", omit_defaults=True):
    id: str
    type: str
    number: int
    fields: dict[str, Any]
    body: str | None
    created_at: str
    updated_at: str
    run: str  # that made it
    site: str
    own_text: str | None = None  # what its site last gave as the body
    version: int = 0  # 1 once it is saved, and one more with each change

    def shown(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in msgspec.to_builtins(self).items()
            if name not in ("site", "ownText")
        }

    def words(self) -> dict[str, None]:
        return words_of((self.fields, (self.body or "")[:2000]), _WORDS_KEPT)


def shelf_of(type: str) -> str:
    return f"{ENTITY} {type}"


def save(
    draft: Draft,
    entity: Entity,
    before: Entity | None,
    what: str,
    by: dict[str, Any],
    now: int,
    limits: Limits,
) -> None:
    """With its Fact. If nothing has changed, neither is written."""
    if encode(entity) == encode(before):  # to Python, 1 and true are equal
        return
    check_size((entity.fields, entity.body), f"The entity {entity.id}", limits)
    entity.version += 1
    entity.updated_at, rank = timestamp(now), f"{entity.number:012}"
    draft.put(ENTITY, entity.id, entity, entity.type, rank)
    draft.reword(shelf_of(entity.type), rank, before.words() if before else (), entity.words())
    data = {
        "id": entity.id,
        "type": entity.type,
        "number": entity.number,
        "fields": entity.fields,
        "body": entity.body,
        "version": entity.version,
        "changed": _changed(before.fields if before else {}, entity.fields),
    }
    draft.post(ENTITY, entity.id, Tell(what, data | by))


def _changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [name for name in before | after if encode(before.get(name)) != encode(after.get(name))]
