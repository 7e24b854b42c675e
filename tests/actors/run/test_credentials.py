"""A secret's value reaches the code of a run whose Issue binds it, and nothing that is stored or logged."""

import random
import string
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import structlog

from ctrlflow.actors.effects.desk import Desks
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.isolation.pool import Isolation
from ctrlflow.ops.settings import read_settings
from ctrlflow.ports.vault import Vault
from tests.actors.project.shop import (
    ACT,
    adopt,
    agent,
    call,
    code_of,
    create,
    done,
    requires,
    resource_type,
    run,
    work,
    workflow,
)
from tests.support.xnl import write

CORE = "".join(random.Random(1).choices(string.ascii_letters, k=40))
SECRET = f'é"/{CORE}'
KEY = resource_type("t.Key", "credential = true")
STATE = '<StateDef #s { note = "string?" }> <StateSeed #s { }>'
CODE = """
import json, urllib.parse
from ctrlflow import Fault

async def ways(runtime, input, config):
    return input["input"]

async def careless(runtime, way, config):
    secret = runtime.secret("key")
    match way:
        case "length": return len(secret)
        case "return": return {"said": f"Bearer {secret}"}
        case "as key": return {secret: 1}
        case "stripped": return secret.strip()
        case "as json": return json.dumps([secret])
        case "in url": return urllib.parse.quote(secret, safe="")
        case "emit": runtime.emit("told", [secret])
        case "subject": runtime.emit("told", subject=secret)
        case "store": runtime.state["note"] = secret
        case "journal": await runtime.step("s", None, lambda: secret, key=1)
        case "entity": await runtime.create_entity("e", "ticket", {"title": secret}, key=1)
        case "notify": await runtime.send_notification("n", "ana", "t", "Title", secret, key=1)
        case "ingest": await runtime.ingest_to_collection("notes", secret, "text")
        case "raise": raise ValueError(secret.encode())
        case "cut": raise ValueError("x" * 1955 + secret + "x" * 5000)
        case "fault": raise Fault("refused", secret, data={secret: [secret]})
        case "log":
            try:
                raise KeyError(secret)
            except KeyError:
                runtime.log.bind(held={(1, secret): {secret}}).exception("Refused %s", secret)

async def fault(runtime, input, config):
    return runtime.fault

async def peek(runtime, input, config):
    seen = {} if "issue" in input else input
    for requirement in ("key", "box", "self"):
        try:
            seen.setdefault(requirement, []).append(len(runtime.secret(requirement)))
        except Fault as fault:
            seen[requirement].append(fault.code)
    return seen
"""
LEAKS = ["return", "as key", "stripped", "as json", "in url", "emit", "subject", "store"]
EFFECTS = ["journal", "entity", "notify", "ingest"]
WAYS = dict.fromkeys(LEAKS + EFFECTS, "secret-leaked") | {
    "length": len(SECRET),
    "raise": "code-error",
    "cut": "code-error",
    "fault": "refused",
    "log": None,
}


async def result_of(world, issue):
    return (await world.engine.issue(issue))["results"]["doing"]


@pytest.fixture(autouse=True)
def plain_logging():
    """A command that another test has run may have sent the log elsewhere."""
    before = structlog.get_config()
    structlog.reset_defaults()
    yield
    structlog.configure(**before)


@pytest.mark.parametrize("where", ["instant callee", "subprocess"])
async def test_whatever_code_does_with_it_it_is_in_no_row_and_no_log(world, capfd, where):
    ways = {
        way: end for way, end in WAYS.items() if (way, where) != ("store", "instant callee")
    }  # it has no State
    step = call("t.Quick", "instant") if where == "instant callee" else run("careless")
    tried = f"<Fallback #try [ <Strategy #a [ {step} ]> <Strategy #b [ {run('fault')} ]> ]>"
    each = f'<ForEach #each {{ when = "vfs://./steps.py#ways" }} [ {tried} ]>'
    quick = work(run("careless"), "t.Quick", root="InstantCtrlFlow")
    write(world.folder / "data/secrets", {"default/token": SECRET + "\r\n"})
    await adopt(world, workflow(key="t.Key"), agent(), KEY, work(each, children=STATE), quick, code=CODE)
    await world.engine.set_resource("key", "t.Key", secret="token")

    desks = Desks(world.engine._station.around)
    isolation = Isolation(read_settings({"data": world.folder / "data"}), desks)
    isolated = patch("ctrlflow.actors.run.code.CodeCaller.call", lambda _, *call: isolation.call(*call))
    try:
        with isolated if where == "subprocess" else nullcontext():
            results = await result_of(world, await create(world, input=list(ways)))
    finally:
        await isolation.close()
        desks.clerk.close()

    assert dict(zip(ways, [r["code"] if isinstance(r, dict) else r for r in results], strict=True)) == ways
    tables = world.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
    stored = repr([world.sql(f"SELECT * FROM {table}") for (table,) in tables]).lower()
    logged = "".join(capfd.readouterr()).lower()
    assert "[secret]" in stored and "refused [secret]" in logged
    pieces = [CORE[at : at + 12].lower() for at in range(len(CORE) - 11)]
    assert [piece for piece in pieces if piece in stored or piece in logged] == []


async def test_it_is_its_projects_and_reaches_children_and_by_a_link_only_the_action(world):
    opens = '<Actions [ <Action #open { flow = "work-ctrl-flow://t.Open" }> ]>'
    box = resource_type(children=opens + requires(key="t.Key"))
    flows = work(run("peek") + call("t.Open")), work(run("peek") + ACT, "t.Acts"), work(run("peek"), "t.Open")
    jobs = workflow(key="t.Key"), workflow("t.Linked", "actor", box="t.Box")
    write(world.folder / "data/secrets", {"default/token": "d" * 8, "a/token": "a" * 9})
    for project in ("default", "a"):
        agents = agent(), agent("t.Actor", "t.Acts", "actor")
        await adopt(world, KEY, box, *jobs, *agents, *flows, project=project, code=CODE)
        await world.engine.set_resource("key", "t.Key", secret="token", project=project)
    await world.engine.set_resource("box", "t.Box", project="a")

    assert (await result_of(world, await create(world)))["key"] == [8, 8]
    assert (await result_of(world, await create(world, project="a")))["key"] == [9, 9]
    assert await result_of(world, await create(world, "t.Linked", project="a")) == {
        "key": ["requirement-not-found", 9],
        "box": ["secret-unavailable", "requirement-not-found"],
        "self": ["requirement-not-found", "secret-unavailable"],
    }
    started = next(each for each in (await world.engine.issue("a-1"))["timeline"] if each.get("run"))
    again = await done(world, world.engine.rerun(started["run"]))
    assert (await world.engine.status(again.id)).output["key"] == ["issue-required"] * 2
    (world.folder / "data/secrets/a/token").unlink()
    assert (await result_of(world, await create(world, project="a")))["key"] == ["secret-unavailable"] * 2
    for secret, code in [("../default/token", "invalid-name"), (None, "invalid-resource")]:
        assert await code_of(world.engine.set_resource("key", "t.Key", secret=secret, project="a")) == code


@pytest.mark.parametrize("content", [b"short\n", b"x" * 65537, b"\xff" * 9], ids=["short", "long", "binary"])
def test_a_file_that_cannot_be_a_secret_is_refused_with_its_place(tmp_path, content):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/token").write_bytes(content)
    with pytest.raises(CtrlflowError, match=f"Write its value to {tmp_path}/a/token"):
        Vault(tmp_path).read("a", "token")
