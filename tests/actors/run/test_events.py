import hashlib
import json

from ctrlflow import Fault
from ctrlflow.definitions.subjects import Subjects
from tests.support.nats import until

FLOW = """
<Retry #r { maxAttempts = 2 backoffMs = 1000 } [ <Run #a { src = @flaky }> ]>
<Require #ok { when = @yes }>
<ForEach #each { when = @same } [
  <ExternalJob #wait { signalKind = "k" signalKey = "go" config = { queue = "north" } }>
]>
"""


async def flaky(runtime, input, config):
    return [input] if runtime.attempt == 2 else 1 / 0


async def test_the_history_tells_the_whole_story(world):
    revision = await world.deploy(FLOW, flaky=flaky)
    run = await world.start(input="in", scope="shop")
    await world.signal(run, "go", "out")
    await world.advance(seconds=1)
    events = await run.events()
    backoff = {"path": "r", "kind": "backoff", "deadline": "2027-01-15T08:00:01.000Z"}
    backoff |= {"signalKind": None, "signalKey": None, "resumeToken": None}
    wait = {"path": "each[0]/wait", "kind": "signal", "signalKind": "k", "signalKey": "go", "deadline": None}
    wait["resumeToken"] = events[-2][1]["resumeToken"]
    assert "ZeroDivisionError" in events[1][1]["fault"].pop("traceback")
    fault = {"code": "code-error", "message": "ZeroDivisionError: division by zero", "retryable": True}
    assert events == [
        ("started", {"flow": "t.Flow", "revision": revision, "scope": "shop", "input": "in"}),
        ("step.failed", {"path": "r@1/a", "fault": fault | {"path": "r@1/a"}}),
        ("wait.opened", backoff),
        ("signal.kept", {"signalKind": "k", "signalKey": "go"}),
        ("wait.closed", backoff | {"reason": "deadline"}),
        ("step.completed", {"path": "r@2/a", "output": ["in"]}),
        ("predicate.answered", {"path": "ok", "answer": True}),
        ("items.selected", {"path": "each", "count": 1}),
        ("wait.opened", wait | {"config": {"queue": "north"}, "input": "in"}),
        ("wait.closed", wait | {"reason": "signal"}),
        ("completed", {"flow": "t.Flow", "output": ["out"]}),
    ]


async def test_published_events_are_the_history_numbered_without_gaps_across_a_crash(world):
    heard = {}
    await world.deploy(FLOW, flaky=flaky)
    watcher = await world.open_broker(world.engine._settings)
    await watcher.subscribe(
        Subjects().all_events, lambda subject, data: heard.update({json.loads(data)["seq"]: (subject, data)})
    )
    run = await world.start(id="order.1")
    await world.restart()
    await world.advance(seconds=1)
    await world.signal(run, "go")
    history = await world.engine.history(run.id)
    await until(lambda: len(heard) == len(history))
    assert [event["seq"] for event in history] == list(range(1, len(history) + 1))
    assert [json.loads(data) for _, data in heard.values()] == history
    assert heard[2][0] == "ctrlflow.events.run.order%2E1.step.failed"
    assert {(event["specversion"], event["subject"]) for event in history} == {("1.0", "order.1")}
    assert len({event["id"] for event in history}) == len(history)


async def test_a_failed_runs_last_event_holds_its_fault(world):
    run = await world.run("<Run #a { src = @fail }>")
    assert (await run.events())[-1] == ("failed", {"flow": "t.Flow", "fault": run.fault})


async def test_an_event_shows_a_large_value_by_its_hash(world):
    large = "x" * 200_000
    run = await world.run("<Run #a { src = @same }>", large)
    reference = {"sha256": hashlib.sha256(f'"{large}"'.encode()).hexdigest(), "bytes": 200_002}
    assert [data.get("inputRef") or data["outputRef"] for _, data in await run.events()] == [reference] * 3
    assert await world.engine.value(reference["sha256"]) == run.output == large


async def test_a_huge_fault_still_shows_its_code_in_the_last_event(world):
    run = await world.run(
        "<Run #a { src = @step }>", step=lambda *_: Fault("mine", "Big", data="x" * 200_000)
    )
    (failed,) = await run.events("failed")
    assert failed["fault"] == {"code": "mine", "message": "Big", "retryable": True, "path": "a"}
    assert await world.engine.value(failed["faultRef"]["sha256"]) == run.fault
