"""The commands on Projects, packs, Resources and Issues."""

import json
import shlex

import pytest

from ctrlflow import Engine
from tests.actors.project.shop import GUARDED, META, resource_type, written
from tests.support.commands import Commands
from tests.support.nats import NatsServer
from tests.support.stores import once

SLY = "Ünï\nforged\x1b[2J\t$(x)"


@pytest.fixture(params=["embedded", "over NATS"])
async def cli(request, tmp_path, embedded):
    if request.param == "embedded":
        yield embedded
    else:
        with NatsServer(tmp_path / "nats") as server:
            async with Engine(data=tmp_path / "data", nats=server.url, grace=0):
                yield Commands("--nats", server.url)


async def test_from_a_pack_to_issues_that_end_with_users_text_kept_as_text(cli, tmp_path):
    async def say(*words):
        ended = await cli.text(*words)
        assert ended.code == 0, ended
        assert "\x1b" not in ended.stdout and "\nforged" not in ended.stdout
        return ended.stdout

    async def waits_for(kind):
        async def listed():
            return (await cli(kind, "list", *a)).json[f"{kind}s"]

        return (await once(listed))[0]

    a = "--project", "a"
    lid = resource_type("t.Lid", 'credential = true properties = { note = "string" }')
    folder = written(tmp_path, f"<DomainPack #t.Pack {META}>", lid, *GUARDED)
    built = (await cli("pack", "build", folder)).json
    assert f"pack adopt t.Pack@{built['sha256'][:12]}" in await say("pack", "import", built["file"])
    assert built["sha256"][:12] in await say("pack", "list")
    await say("project", "create", "a", "--as", "ana")
    assert "a has adopted t.Pack 1.0.0" in await say("pack", "adopt", "t.Pack", *a, "--as", "ana")
    await say("project", "grant", "bo", "approver", *a)
    await say("project", "capacity", "t.Doer", 7, *a)
    shown = await say("project", "show", *a, "--as", "bo")
    assert all(word in shown.split() for word in ("user:bo", "approver", "t.Pack", "t.Doer", "7"))
    note = "--properties", json.dumps({"note": SLY})
    await say("resource", "set", "lid", "--type", "t.Lid", "--secret", "token", *note, *a)
    assert len((await say("resource", "list", *a)).splitlines()) == 2

    assert "resource-missing" in await say("issue", "create", "t.Job", "--goal", SLY, *a, "--as", "ana")
    await say("resource", "set", "box", "--type", "t.Box", *a)
    approval = await waits_for("approval")
    assert (approval["goal"], approval["id"] in await say("inbox", "--as", "bo")) == (SLY, True)
    assert (await cli("approval", "approve", approval["id"], "--as", "ana")).refusal == (1, "not-an-approver")
    await say("approval", "reject", approval["id"], "--as", "bo", "--comment", SLY)
    attention = await waits_for("attention")
    assert "user:bo rejected" in await say("attention", "list", *a)
    await say("issue", "assign", "a-1", "doer", "user:bo")
    await say("attention", "resolve", attention["id"], "--comment", SLY)
    assert "Ünï\\nforged" in await say("issue", "list", *a)

    [suggested] = [
        line for line in (await say("issue", "show", "a-1")).splitlines() if "issue submit" in line
    ]
    words = shlex.split(suggested)
    large = json.dumps("x" * 70_000)
    too_large = await cli("issue", "submit", "a-1", "--as", "bo", "--result", large)
    assert "CTRLFLOW_MAX_ISSUE_BYTES" in too_large.json["error"]["message"]
    assert (await Commands()(*words[words.index("issue") :])).json["status"] == "done"

    for code, *words in [
        ("issue-not-found", "issue", "why", "a-1", "--as", "eve"),
        ("issue-ended", "issue", "cancel", "a-1"),
        ("invalid-request", "issue", "create", "t.Job", "--goal", "x" * 1001, *a),
        ("invalid-request", "issue", "list", "--status", "odd"),
    ]:
        assert (await cli(*words)).refusal == (1, code)
    assert (await cli("dead-letter", "list")).json["deadLetters"] == []
