"""What the host injects into an AICtrlWorkflow, and the journal of its calls."""

import asyncio
import hashlib
import logging
import threading

import pytest
import structlog

from ctrlflow import Fault
from ctrlflow.definitions.errors import CtrlflowError
from tests.actors.effects.calls import do, entity
from tests.support import xnl
from tests.support.model_server import KEY, ModelServer, equip, reply, says

AI = "AICtrlWorkflow"
STEP = "<Run #ask { src = @step }>"
RETRIED = f"<Retry #again {{ maxAttempts = 3 backoffMs = 1000 }} [ {STEP} ]>"
UNAVAILABLE = "runtime-capability-unavailable"


@pytest.fixture
async def server(world, monkeypatch):
    async with ModelServer() as server:
        equip(world, monkeypatch, server.url)
        yield server


def invoke(runtime, input="Hello", operation="chat", **more):
    return runtime.ai.effects.invoke({"effectId": "greet", "operation": operation, "input": input} | more)


async def greet(runtime, input, config):
    return await invoke(runtime)


def outcome(run):
    return run.fault["code"], run.fault["retryable"]


async def test_the_engine_s_roots_and_state_store_are_injected(world, monkeypatch):
    def step(runtime, input, config):
        runtime.ai.state_store["seen"] = True
        (runtime.ai.roots.workspace_root / "notes.txt").write_text("Noted")
        return str(runtime.ai.roots.global_root)

    equip(world, monkeypatch, ai_state_store=(own := {}))
    run = await world.run(STEP, root=AI, step=step)
    assert (run.output, own) == (str(world.folder / "global"), {"seen": True})
    assert (world.folder / "workspace/notes.txt").read_text() == "Noted"


@pytest.mark.parametrize("root", ["ai_global_root", "ai_workspace_root"])
async def test_an_engine_that_lacks_a_root_makes_none_up_and_runs_no_code(world, monkeypatch, root):
    equip(world, monkeypatch, **{root: None})
    run = await world.run("<Run #a { src = @same }>", root=AI)
    assert (outcome(run), run.paths) == ((UNAVAILABLE, False), [])
    assert root in run.fault["message"]


async def test_the_usual_state_store_is_shared_by_a_flow_s_runs_and_outlasts_a_crash(world, monkeypatch):
    async def step(runtime, input, config):
        store = runtime.ai.state_store
        await store.put("count", count := (await store.get("count") or 0) + 1)
        return count

    equip(world, monkeypatch)
    assert (await world.run(STEP, root=AI, step=step)).output == 1
    await world.restart()
    assert (await world.start()).output == 2
    assert (await world.run(STEP, root=AI, step=step, name="t.Other")).output == 1


async def test_no_other_profile_has_runtime_ai_even_when_an_ai_workflow_calls_it(world, server):
    for root, scheme in (("InstantCtrlFlow", "instant"), ("WorkCtrlFlow", "work")):
        await world.deploy(STEP, f"t.{root}", root=root, step=greet)
        run = await world.run(f'<CallFlow #c {{ flow = "{scheme}-ctrl-flow://t.{root}" }}>', root=AI)
        assert f"Only an AICtrlWorkflow has runtime.ai, and t.{root} is none" in run.fault["message"]
        assert outcome(await world.start(f"t.{root}")) == (UNAVAILABLE, False)
    assert outcome(await world.run(STEP, root="BPCtrlFlow", step=greet)) == (UNAVAILABLE, False)
    assert server.heard == []


async def test_it_calls_and_is_called_as_a_work_flow_is(world, server):
    call = '<CallFlow #c { flow = "ai-ctrl-workflow://t.Ai" }>'
    await world.deploy(STEP, "t.Ai", root=AI, step=greet)
    for root in ("WorkCtrlFlow", "BPCtrlFlow", AI):
        assert (await world.run(call, name=f"t.{root}", root=root)).output == "Re: Hello"
    assert len(server.heard) == 3
    with pytest.raises(CtrlflowError, match="statement-not-allowed"):
        await world.deploy(call, root="InstantCtrlFlow")
    with pytest.raises(CtrlflowError, match="Only a BPCtrlFlow can call a BPCtrlFlow"):
        await world.deploy('<CallFlow #c { flow = "bp-ctrl-flow://t.BPCtrlFlow" }>', root=AI)


async def test_resources_are_frozen_and_each_call_names_those_read_before_it(world, monkeypatch):
    code = """
async def f(runtime, input, config):
    async def ask(text):
        return await runtime.ai.effects.invoke({"effectId": "e", "operation": "echo", "input": text})

    resources = runtime.ai.resources
    return [await ask([sorted(resources), "tone" in resources]), await ask(resources["prompt"])]
"""
    listed = " ".join(f'<Resource #{id} {{ src = "vfs://./{id}.md" }}>' for id in ("prompt", "tone"))
    body = f'<ExternalJob #w {{ signalKind = "k" signalKey = "go" }}> <Run #ask {{ src = {xnl.F} }}>'
    manifest, first = xnl.flow(body, root=AI, children=f"<Resources [ {listed} ]>"), "\ufeffGrüß\r\ndich\r\n"
    equip(world, monkeypatch, ai_operations={"echo": lambda runtime, input, config: input})
    await world.boot()
    runs = []
    for prompt in (first, "Revised"):
        files = {"manifest.xnl": manifest, "steps.py": code, "prompt.md": prompt, "tone.md": "Kind"}
        xnl.write(world.folder / "b", files)
        await world.engine.deploy(world.folder / "b")
        runs.append(await world.start())
    (world.folder / "b/prompt.md").unlink()
    await world.restart()
    for run in runs:
        await world.signal(run, "go")
    assert runs[0].output == [[["prompt", "tone"], True], "Grüß\ndich\n"]
    assert runs[1].output[1] == "Revised"
    material = {"id": "prompt", "sha256": hashlib.sha256(first.encode()).hexdigest()}
    assert [call["materials"] for call in await runs[0].events("ai.called")] == [[], [material]]


async def test_a_finished_call_is_not_paid_for_again_after_a_crash(world, server):
    async def step(runtime, input, config):
        answers = [await invoke(runtime), await invoke(runtime)]
        await world.hold(runtime)
        return [*answers, await invoke(runtime)]

    server.script = [says("One"), says("Two"), says("Three")]
    run = await world.run(STEP, root=AI, step=step)
    await world.restart()
    assert (run.paths, len(server.heard)) == (["ask", "ask"], 2)
    await world.release("ask")
    assert (run.output, len(server.heard)) == (["One", "Two", "Three"], 3)
    record = await world.engine.record(run.id)
    assert (len(record["aiCalls"]), record["tokens"]) == (3, {"input": 33, "output": 9})


async def test_a_retry_reuses_a_finished_call_but_another_item_or_run_asks_for_itself(world, server):
    async def step(runtime, input, config):
        answer = await invoke(runtime)
        return answer if runtime.attempt == 2 else Fault("later", "Once more", retry_after_ms=0)

    body = f"<ForEach #each {{ when = @same }} [ {RETRIED} ]>"
    run = await world.run(body, [1, 1], root=AI, step=step)
    assert (run.status, len(server.heard)) == ("completed", 2)
    await world.start(input=[1], scope="job")
    await world.start(input=[1], scope="job")
    assert len(server.heard) == 4


async def test_retry_after_becomes_the_backoff_and_a_wrong_key_ends_the_retries(world, server):
    server.script = [reply({}, 429, {"Retry-After": "30"}), reply({}, 503)]
    run = await world.run(RETRIED, root=AI, step=greet)
    await world.advance(ms=29_999)
    assert len(server.heard) == 1
    await world.advance(ms=1)
    assert len(server.heard) == 2
    await world.advance(minutes=1)
    assert run.output == "Re: Hello"
    calls = (await world.engine.record(run.id))["aiCalls"]
    assert [call["faultCode"] for call in calls] == ["model-rate-limited", "model-unavailable", None]
    server.script = [reply({}, 401)]
    assert outcome(await world.start()) == ("model-refused", False)


async def test_the_host_s_operations_go_before_the_model_and_may_be_plain_or_async(
    world, server, monkeypatch
):
    def plain(runtime, input, config):
        return [input, config, runtime.path, threading.current_thread() is threading.main_thread()]

    async def chat(runtime, input, config):
        return Fault("quota", "Used up", retryable=False) if input == "Too much" else "Ours"

    def blocking(runtime, input, config):
        return [invoke(runtime, 1, "plain", config={"x": 2}), invoke(runtime, input)]

    async def awaiting(runtime, input, config):
        return await asyncio.gather(invoke(runtime, 1, "plain", config={"x": 2}), invoke(runtime, input))

    equip(world, monkeypatch, server.url, ai_operations={"plain": plain, "chat": chat})
    for step in (blocking, awaiting):
        run = await world.run(STEP, "Hello", root=AI, step=step)
        assert run.output == [[1, {"x": 2}, "ask", False], "Ours"]
        assert outcome(await world.start(input="Too much")) == ("quota", False)
    assert server.heard == []


async def test_a_request_that_cannot_be_met_says_why(world, monkeypatch):
    async def step(runtime, input, config):
        return await runtime.ai.effects.invoke(input)

    equip(world, monkeypatch)
    await world.deploy(STEP, root=AI, step=step)
    fine = {"effectId": "e", "operation": "chat", "input": "Hello"}
    for request, code, word in [
        ("Hello", "invalid-effect", "effectId"),
        (fine | {"effectId": ""}, "invalid-effect", "$.effectId"),
        (fine | {"confg": {}}, "invalid-effect", "confg"),
        (fine | {"config": 7}, "invalid-effect", "$.config"),
        (fine | {"operation": "draw"}, UNAVAILABLE, "ai_operations={'draw'"),
        (fine, UNAVAILABLE, "CTRLFLOW_AI_URL"),
    ]:
        run = await world.start(input=request)
        assert outcome(run) == (code, False)
        assert word in run.fault["message"]


async def test_the_key_is_in_no_row_event_fault_or_log_though_the_server_echoes_it(world, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.script = [reply({"error": KEY}, 500, {"X-Request-Id": KEY}), says(KEY, model=KEY), reply(KEY, 400)]
    with structlog.testing.capture_logs() as logged:
        runs = [await world.run(RETRIED, root=AI, step=greet)]
        await world.advance(minutes=1)
        runs.append(await world.start())
    assert {heard.headers["authorization"] for heard in server.heard} == {f"Bearer {KEY}"}
    assert (runs[0].output, outcome(runs[1])) == ("[key]", ("model-refused", False))
    tables = world.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
    stored = repr([world.sql(f"SELECT * FROM {name}") for (name,) in tables])
    assert "[key]" in stored
    events = [await run.events() for run in runs]
    assert KEY not in repr([stored, events, runs[1].fault, logged, caplog.text, world.engine._settings])


async def test_the_record_follows_each_node(world, server):
    body = f"""{STEP} <ExternalJob #review {{ signalKind = "k" signalKey = "ok" }}>
        <Run #slow {{ src = @hold }}> <Run #last {{ src = @fail }}>"""
    run = await world.run(body, root=AI, step=greet)

    async def seen():
        record = await world.engine.record(run.id)
        nodes = [f"{node['path']} {node['status']}" for node in record["nodes"]]
        return record["status"], [wait["path"] for wait in record["waits"]], nodes

    assert await seen() == ("waiting", ["review"], ["ask completed", "review waiting"])
    await world.signal(run, "ok")
    assert await seen() == ("running", [], ["ask completed", "review completed", "slow running"])
    await world.release("slow")
    assert await seen() == (
        "failed",
        [],
        ["ask completed", "review completed", "slow completed", "last failed"],
    )


async def test_a_call_that_the_step_itself_tried_again_is_not_paid_for_after_a_crash(world, server):
    async def step(runtime, input, config):
        try:
            answer = await invoke(runtime)
        except Fault:
            answer = await invoke(runtime)
        await world.hold(runtime)
        return answer

    server.script = [reply({}, 503), says("One"), says("Two")]
    run = await world.run(STEP, root=AI, step=step)
    await world.restart()
    await world.release("ask")
    assert (run.output, len(server.heard)) == ("One", 2)


async def test_the_record_counts_a_reply_that_was_of_no_use_and_marks_one_that_was_cut_off(world, server):
    server.script = [says(""), says("Hel", "length")]
    run = await world.run(RETRIED, root=AI, step=greet)
    await world.advance(seconds=1)
    record = await world.engine.record(run.id)
    calls = [(call["faultCode"], call["model"], call["cutOff"]) for call in record["aiCalls"]]
    assert calls == [("model-reply-invalid", "tiny-1", False), (None, "tiny-1", True)]
    assert record["tokens"] == {"input": 22, "output": 6}


async def test_a_match_that_was_cut_off_is_none(world, server):
    await do(world, entity())
    server.script = [says("ticket-1", "length")]
    assert (await do(world, entity()))["id"] == "ticket-2"
