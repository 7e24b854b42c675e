"""Who is in which group: a projection of the groups' Facts."""

from collections.abc import Sequence

import msgspec

from ctrlflow.definitions.facts import read_envelope
from ctrlflow.ports.store import Entry, Store

BY_USER = "member"  # under the user, by group
ALL_MEMBERS = "members"  # under this one name, by group and user

_PAGE = 1000


class Membership(msgspec.Struct, frozen=True):
    group: str
    user: str

    @property
    def key(self) -> str:
        return f"{self.group}\n{self.user}"


def read_membership(event: bytes) -> Membership:
    return msgspec.json.decode(read_envelope(event).data, type=Membership)


def is_addition(event: bytes) -> bool:
    return read_envelope(event).type == "ctrlflow.group.added"


def project(event: bytes) -> Sequence[Entry]:
    member, holds = read_membership(event), is_addition(event)
    return (
        Entry(BY_USER, member.key, member.user if holds else "", member.group),
        Entry(ALL_MEMBERS, member.key, ALL_MEMBERS if holds else "", member.key),
    )


async def members_of(group: str, store: Store) -> list[str]:
    first, keys = Membership(group, "").key, list[str]()
    while True:
        page = await store.listed(ALL_MEMBERS, ALL_MEMBERS, keys[-1] if keys else first, _PAGE)
        keys += (own := [key for key, _ in page if key.startswith(first)])
        if len(own) < _PAGE:
            return [key.removeprefix(first) for key in keys]


async def accounts_of(account: str, store: Store) -> list[str]:
    """Itself, and the groups that it is in."""
    groups: list[str] = []
    while True:
        page = await store.listed(BY_USER, account, groups[-1] if groups else None, _PAGE)
        groups += [group for group, _ in page]
        if len(page) < _PAGE:
            return [account, *groups]
