"""The lists that are made of Issues' Facts."""

from collections.abc import Sequence

import msgspec

from ctrlflow.definitions.facts import read_envelope
from ctrlflow.ports.store import Entry

ISSUES = "issue"  # under `place_of(project, status)`, by number
REQUESTS = "issue-request"  # finds an Issue by `request_key`
# These are all by time.
APPROVALS = "approval"  # under `place_of(project, status)`
ATTENTIONS = "attention"  # likewise
TURNS = "turn"  # under the person or group whose it is
OWNED = "owned"  # the Attentions that are not over, under `place_of(project, owner)`


class _Turn(msgspec.Struct):
    assignee: str
    run: str | None
    since: str


class _Issue(msgspec.Struct):
    id: str
    project: str
    status: str
    turn: _Turn | None


class _Approval(msgspec.Struct, rename="camel"):
    id: str
    status: str
    requested_at: str


class _Attention(msgspec.Struct, rename="camel"):
    id: str
    status: str
    owner: str
    raised_at: str


class _Data(msgspec.Struct):
    issue: _Issue
    by: str | None
    approval: _Approval | None = None
    attention: _Attention | None = None
    request: str | None = None


_read = msgspec.json.Decoder(_Data).decode


def project(event: bytes) -> Sequence[Entry]:
    data = _read(read_envelope(event).data)
    issue, turn = data.issue, data.issue.turn
    entries = [
        Entry(ISSUES, issue.id, place_of(issue.project, issue.status), issue.id.rpartition("-")[2].zfill(16)),
        Entry(
            TURNS,
            issue.id,
            *((turn.assignee, f"{turn.since}{issue.id}") if turn and not turn.run else ("", "")),
        ),
    ]
    if approval := data.approval:
        rank = f"{approval.requested_at}{approval.id}"
        entries.append(Entry(APPROVALS, approval.id, place_of(issue.project, approval.status), rank))
    if attention := data.attention:
        rank, stands = f"{attention.raised_at}{attention.id}", attention.status in ("open", "acknowledged")
        entries.append(Entry(ATTENTIONS, attention.id, place_of(issue.project, attention.status), rank))
        entries.append(
            Entry(OWNED, attention.id, place_of(issue.project, attention.owner) if stands else "", rank)
        )
    if data.request:
        entries.append(Entry(REQUESTS, request_key(issue.project, data.by, data.request), "", ""))
    return entries


def place_of(project: str, under: str) -> str:
    return f"{project} {under}"


def request_key(project: str, by: str | None, request: str) -> str:
    return f"{project}\n{by or ''}\n{request}"
