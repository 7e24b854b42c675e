"""Packs: built the same each time, checked by hash, and of no effect until a Project adopts one."""

import json

from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.loading import load
from ctrlflow.definitions.values import encode
from ctrlflow.definitions.workforce.building import build_pack
from ctrlflow.definitions.workforce.packs import seal
from tests.actors.automation.bindings import automation, start
from tests.actors.project.shop import (
    META,
    adopt,
    agent,
    code_of,
    create,
    listed,
    run,
    standing,
    work,
    workflow,
    written,
)
from tests.support.nats import refusal
from tests.support.xnl import write

PACK = f"<DomainPack #t.Pack {META}>"
JOB = workflow(), agent(), work(run("same"))


def build(parent, *definitions):
    folder = written(parent, *definitions)
    loaded = load([folder])
    assert loaded.errors == []
    (file := folder.with_suffix(".json")).write_bytes(encode(seal(build_pack(loaded), Limits())))
    return file


async def bound(world):
    return [each["name"] async for each in world.engine.automations()]


def test_the_same_files_anywhere_make_the_same_pack_of_what_it_includes_and_the_flows_of_those(tmp_path):
    some = f'<DomainPack #t.Pack {META} {{ includes = ["t.Doer"] }}>'
    here, there = (build(tmp_path / place, some, *JOB).read_bytes() for place in ("here", "elsewhere/é"))
    pack = json.loads(here)["pack"]
    assert here == there
    assert ([each["name"] for each in pack["definitions"]], len(pack["flows"])) == (["t.Doer"], 1)


def test_a_pack_holds_no_secret_though_a_wildcard_includes_the_folder_that_has_them(tmp_path):
    folder = written(tmp_path, PACK, workflow(), agent())
    files = {".ctrlflow/secrets/default/token": "hunter2", ".env": "hunter2", "notes.txt": "harmless"}
    greedy = work(run("same"), attributes='include = ["**/*"]')
    write(folder, files | {"greedy.xnl": greedy})
    pack = build_pack(load([folder]))
    held = b"".join(content for flow in pack.flows for content in flow.files.values())
    assert b"harmless" in held
    assert b"hunter2" not in held + encode(pack)


async def test_a_pack_imports_however_an_editor_has_laid_it_out_and_never_with_a_byte_changed(world):
    await world.boot()
    engine, file = world.engine, build(world.folder, PACK, *JOB, automation("x", start()))
    text = file.read_text()
    code = json.dumps(next(iter(json.loads(text)["pack"]["flows"][0]["files"].values())))
    for damaged, expected in [
        (text.replace(code, f'"A{code[2:]}'), "pack-hash-mismatch"),
        (text.replace('"1.0.0"', '"1.0.1"', 1), "pack-hash-mismatch"),
        (text.replace('"format":1', '"format":2'), "invalid-pack"),
        (text[:-1], "invalid-pack"),
        ("[]", "invalid-pack"),
        ("", "invalid-pack"),
    ]:
        file.write_text(damaged)
        assert await code_of(engine.import_pack(file)) == expected
    assert await code_of(engine.import_pack(file.parent)) == "invalid-pack"
    file.write_text(text)
    assert await code_of(engine.import_pack(file, sha256="0" * 64)) == "pack-hash-mismatch"
    assert await listed(engine.packs()) == []

    first = await engine.import_pack(file)
    await world.advance(seconds=1)
    indented = json.dumps(json.loads(text), indent=2, sort_keys=True)
    file.write_bytes(b"\xef\xbb\xbf" + indented.replace("\n", "\r\n").encode())
    assert await engine.import_pack(file, sha256=first["sha256"].upper()) == first
    assert await listed(engine.packs()) == [first]

    await engine.create_project("a")
    await engine.adopt_pack(f"t.Pack@{first['sha256'].upper()}", project="a")
    assert await standing(world, await create(world, project="a")) == "done"
    assert await code_of(engine.create_issue("t.Job")) == "definition-not-found"
    assert await code_of(engine.start("t.Flow")) == "flow-not-found"
    assert await bound(world) == ["a/t.A"]


async def test_a_name_must_leave_no_choice_and_an_upgrade_drops_automations_in_its_own_commit(world):
    def is_upgraded():
        return ("t.New",) in world.sql("SELECT name FROM bindings")

    async def imported(pack, *names):
        automations = [automation("x", name=f"t.{name}") for name in names]
        return (await world.engine.import_pack(build(world.folder, pack, *automations)))["sha256"]

    await adopt(world, automation("x", name="t.Loose"))
    engine, second = world.engine, PACK.replace("1.0.0", "2.0.0")
    await imported(PACK, "Dropped", "Gone", "Kept", "Shared")
    await imported(PACK.replace("t.Pack", "t.Pack2"), "Shared")
    hashes = [await imported(second, "Kept", "New"), await imported(second)]
    assert await code_of(engine.adopt_pack("t.Pack")) == "pack-ambiguous"
    error = await refusal(engine.adopt_pack("t.Pack@2.0.0"))
    assert all(f"t.Pack@{each[:12]}" in error.message for each in hashes)
    for name in ("t.Pac", "t.Pack@3", f"t.Pack@{hashes[0][:7]}", f"t.Pack2@{hashes[0]}"):
        assert await code_of(engine.adopt_pack(name)) == "pack-not-found"

    await engine.adopt_pack("t.Pack@1.0.0")
    await engine.adopt_pack("t.Pack2")
    await engine.remove_automation("t.Gone")
    await world.crash_when(is_upgraded, engine.adopt_pack(f"t.Pack@{hashes[0][:8]}"))
    await world.boot()
    assert await bound(world) == ["t.Kept", "t.Loose", "t.New", "t.Shared"]
    await world.engine.remove_automation("t.New")
    assert (await world.engine.adopt_pack(f"t.Pack@{hashes[1]}"))["removed"] == ["t.Kept"]
    assert await bound(world) == ["t.Loose", "t.Shared"]
