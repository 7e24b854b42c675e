"""How the partitions are shared out. Every worker works this out alike, from the same list of members."""

from collections.abc import Sequence
from typing import NamedTuple

from ctrlflow.definitions.messages import PARTITIONS
from ctrlflow.ports.store import INGRESS, Member


class Share(NamedTuple):
    claim: list[int]
    surplus: int  # how many of its partitions to hand over


def share_of(me: Member, members: Sequence[Member]) -> Share:
    staying = [member for member in members if not member.leaving and (member.live or member == me)]
    # Guests host only while nobody else does, and then the oldest does it for all of them.
    hosts = [member for member in staying if member.role != "guest"] or staying[:1]
    quota = 0
    if me in hosts:
        even, remainder = divmod(PARTITIONS, len(hosts))
        quota = even + (hosts.index(me) < remainder)
    taken = {partition for member in members for partition in member.partitions}
    held = sum(partition != INGRESS for partition in me.partitions)
    claim = [partition for partition in range(PARTITIONS) if partition not in taken][: max(quota - held, 0)]
    if me in hosts and me.role == "worker" and INGRESS not in taken:
        claim.append(INGRESS)
    return Share(claim, max(held - quota, 0))
