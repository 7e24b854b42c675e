"""What contract_steps.ts has, function for function."""

import asyncio

from ctrlflow import Fault, Verdict

calls = 0


async def echo(runtime, input, config):
    return {"input": input, "config": config}


async def nothing(runtime, input, config):
    pass


async def count(runtime, input, config):
    global calls
    calls += 1
    return calls


async def about(runtime, input, config):
    seen = [runtime.run_id, runtime.path, runtime.attempt, runtime.idempotency_key, runtime.scope]
    await runtime.call_effect("tell", seen)
    if runtime.attempt == 1:
        raise Fault("again", "Once more")
    return [
        runtime.run_started_at.timestamp() * 1000,
        runtime.now >= runtime.run_started_at,
        runtime.cancelled,
    ]


async def throws(runtime, input, config):
    raise TypeError("no such thing")


async def faults(runtime, input, config):
    fault = Fault("closed", "No depot", retryable=False, data={"depot": 7}, retry_after_ms=5)
    if input == "return":
        return fault
    raise fault


async def last_fault(runtime, input, config):
    return runtime.fault["code"]


async def misfit(runtime, input, config):
    loop = []
    loop.append(loop)
    kinds = {"nan": float("nan"), "set": {1}, "function": misfit, "surrogate": "\ud800", "cycle": loop}
    return {"at": [kinds.get(input) or "x" * 9_000_000]}


async def change_state(runtime, input, config):
    runtime.state["n"] += 1
    runtime.state["tags"].append(input)
    runtime.state.pop("note", None)
    runtime.emit("t.changed", {"n": runtime.state["n"]}, subject="s")
    if input == "fail":
        raise Fault("broken", "It broke")
    if input == "hold":
        await runtime.call_effect("hold")
    return input


async def set_state(runtime, input, config):
    await runtime.call_effect("tell", len(runtime.state["tags"]))
    await runtime.call_effect("hold")
    runtime.state[config["name"]] = config["value"]


async def read_state(runtime, input, config):
    return dict(runtime.state)


async def until_cancelled(runtime, input, config):
    try:
        await runtime.call_effect("tell", "began")
        await asyncio.Future()
    finally:
        await runtime.call_effect("tell", "told to stop")


async def hold(runtime, input, config):
    await runtime.call_effect("hold", input)
    return input


async def effect(runtime, input, config):
    try:
        return await runtime.call_effect(input, {"a": 1}, {"b": 2})
    except Fault as fault:
        return [fault.code, fault.retryable]


async def journaled(runtime, input, config):
    async def charge(args):
        await runtime.call_effect("tell", ["charge", args])
        return args * 2

    async def act(args, verdict):
        await runtime.call_effect("tell", ["act", verdict.kind, verdict.of, bool(verdict.idempotency_key)])
        return "acted"

    decide = lambda args: Verdict("duplicate", of="T-1")  # noqa: E731
    return [
        await runtime.step("charge", input, charge, key="k"),
        await runtime.once("file", {}, decide=decide, act=act),
    ]


async def failing_act(runtime, input, config):
    def fail(args):
        raise KeyError("its own")

    try:
        await runtime.step("fail", None, fail)
    except KeyError:
        return "caught as itself"


async def capabilities(runtime, input, config):
    entity = await runtime.create_entity("t", "ticket", {"title": "Hi"}, body="B", on_duplicate="skip")
    notice = await runtime.send_notification("n", "ana", "t", "Hi", window="daily", window_at=runtime.now)
    await runtime.ingest_to_collection("notes", 1, {"text": "blue mug"})
    await runtime.upsert_context_card("c", "Title", "Body")
    found = await runtime.search_collection("notes", "mug", limit=1)
    return [entity["action"], notice["action"], found, await runtime.read_collection("context-cards", "c")]


async def ask_ai(runtime, input, config):
    ai = runtime.ai
    reply = await ai.effects.invoke({"effectId": "e", "operation": "shout", "input": ai.resources["prompt"]})
    await ai.state_store.put("last", reply)
    return [await ai.state_store.get("last"), ai.roots.workspace_root.name]


async def secret(runtime, input, config):
    return runtime.secret("key")
