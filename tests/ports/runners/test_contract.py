"""What a function can count on, whichever runner calls it."""

from datetime import datetime
from pathlib import Path

import pytest

from ctrlflow import Fault
from tests.support.data_flows import ENTRY, contract, returning, sink
from tests.support.nats import until

HERE = Path(__file__).parent


@pytest.fixture(params=["py", "ts"])
def files(request):
    return {f"steps.{request.param}": (HERE / f"contract_steps.{request.param}").read_text("utf-8")}


async def outcomes(stage, files, function, inputs):
    flow = await stage.deploy(f"<Run #s {{ src = @{function} config = {{ k = [1] }} }}>", files)
    return [await stage.end(run) for run in [await stage.engine.start(flow, each) for each in inputs]]


async def heard(stage, count):
    return [await stage.heard.get() for _ in range(count)]


async def test_data_comes_back_as_it_went(stage, files):
    text = '\n\u2028 "é😀\0' * 40_000  # more than one read of the socket
    data = [None, 0.1, -1e300, 2**53 + 1, -(10**30), {"__proto__": {"a": []}, "": False}, text]
    runs = await outcomes(stage, files, "echo", data)
    assert [run.output for run in runs] == [{"input": each, "config": {"k": [1]}} for each in data]
    [run] = await outcomes(stage, files, "nothing", [1])
    assert (run.status, run.output) == ("completed", None)


async def test_what_is_not_data_is_refused_with_its_place(stage, files):
    runs = await outcomes(stage, files, "misfit", ["nan", "set", "function", "surrogate", "cycle", "large"])
    assert [run.fault["code"] for run in runs] == ["output-not-data"] * 4 + ["value-too-large"] * 2
    assert all("at ['at'][0]" in run.fault["message"].replace('"', "'") for run in runs[:3])
    run = await stage.run("<Require #r { when = @count }>", files)
    assert run.fault["code"] == "predicate-not-boolean"


async def test_a_module_is_loaded_once_for_each_revision(stage, files):
    body = "<Run #a { src = @count }> <Run #b { src = @count }>"
    assert [(await stage.run(body, files)).output for _ in range(2)] == [2, 2]


async def test_a_function_knows_where_it_is(stage, files):
    run = await stage.run("<Retry #r { maxAttempts = 2 } [ <Run #s { src = @about }> ]>", files)
    first, second = await heard(stage, 2)
    assert (first[:3], second[:3]) == ([run.id, "r@1/s", 1], [run.id, "r@2/s", 2])
    assert first[3:] == second[3:] and all(first[3:])
    assert run.output == [
        pytest.approx(datetime.fromisoformat(run.started_at).timestamp() * 1000, abs=0.5),
        True,
        False,
    ]


async def test_an_error_is_a_fault_with_the_users_own_stack(stage, files):
    [(name, source)] = files.items()
    line = next(n for n, text in enumerate(source.splitlines(), 1) if "no such thing" in text)
    fault = (await stage.run("<Run #s { src = @throws }>", files)).fault
    assert (fault["code"], fault["message"], fault["retryable"]) == (
        "code-error",
        "TypeError: no such thing",
        True,
    )
    assert f"flow/{name}:{line}:" in fault["traceback"].replace('", line ', ":").replace(", in", ":")
    assert str(stage.folder) not in fault["traceback"] and "runners" not in fault["traceback"]


async def test_a_fault_is_thrown_or_returned(stage, files):
    wanted = {"code": "closed", "message": "No depot", "retryable": False, "path": "s", "data": {"depot": 7}}
    runs = await outcomes(stage, files, "faults", ["throw", "return"])
    assert [run.fault for run in runs] == [wanted | {"retryAfterMs": 5}] * 2
    body = """<Fallback #f [
      <Strategy #a [ <Run #s { src = @faults }> ]> <Strategy #b [ <Run #t { src = @last_fault }> ]>
    ]>"""
    assert (await stage.run(body, files)).output == "closed"


async def test_state_and_facts_commit_with_the_result_or_not_at_all(stage, files):
    flow = await stage.deploy("<Run #a { src = @change_state }> <Run #b { src = @change_state }>", files)
    done, failed = [await stage.end(await stage.engine.start(flow, each)) for each in ("ok", "fail")]
    assert done.state == {"n": 2, "tags": ["ok", "ok"]}
    assert failed.state == {"n": 0, "tags": [], "note": "x"}
    body = """<Race #r { mode = "first-success" } ( <Candidates [
      <Candidate #a [ <Run #change { src = @change_state }> ]>
      <Candidate #b [ <ExternalJob #go { signalKind = "k" signalKey = "go" }> ]>
    ]> )> <Run #read { src = @read_state }>"""
    run = await stage.engine.start(await stage.deploy(body, files), "hold")
    await heard(stage, 1)
    await stage.engine.signal(run.id, "k", "go")
    assert (await stage.end(run)).output == {"n": 0, "tags": [], "note": "x"}
    await until(lambda: len(stage.facts("t.changed")) >= 2)
    assert stage.facts("t.changed") == [{"n": 1}, {"n": 2}]


async def test_lanes_keep_each_others_fields_and_the_def_is_enforced(stage, files):
    lane = (
        '<Lane #{0} [ <Run #set-{0} {{ src = @set_state config = {{ name = "{0}" value = {1} }} }}> ]>'.format
    )
    body = f"<Parallel #p ( <Lanes [ {lane('n', 5)} {lane('tags', '[1]')} {lane('note', 'null')} ]> )>"
    run = await stage.engine.start(await stage.deploy(body, files))
    await heard(stage, 6)
    stage.released.set()
    assert (await stage.end(run)).state == {"n": 5, "tags": [1], "note": None}
    for wrong in (lane("n", '"five"'), lane("other", 1)):
        run = await stage.run(f"<Parallel #p ( <Lanes [ {wrong} ]> )>", files)
        assert run.fault["code"] == "invalid-state"


async def test_a_cancelled_function_is_told_and_may_clean_up(stage, files):
    run = await stage.engine.start(await stage.deploy("<Run #s { src = @until_cancelled }>", files))
    assert await heard(stage, 1) == ["began"]
    await stage.engine.cancel(run.id)
    assert await heard(stage, 1) == ["told to stop"]
    assert (await stage.end(run)).status == "cancelled"


async def test_many_calls_are_under_way_at_once(stage, files):
    body = "<ForEach #e { when = @hold concurrency = 100 } [ <Run #s { src = @hold }> ]>"
    run = await stage.engine.start(await stage.deploy(body, files), list(range(100)))
    await heard(stage, 1)
    stage.released.set()
    stage.released.clear()
    assert sorted(await heard(stage, 100)) == list(range(100))
    stage.released.set()
    assert (await stage.end(run)).output == list(range(100))


async def test_the_hosts_effects_answer_fault_or_break(new_stage, files):
    def refuse(*_):
        raise Fault("no", "No", retryable=False)

    effects = {"add": lambda _, input, config: input | config, "refuse": refuse, "break": lambda *_: 1 / 0}
    stage = await new_stage(effects=effects)
    *answered, broken = await outcomes(stage, files, "effect", ["add", "refuse", "absent", "break"])
    assert [run.output for run in answered] == [
        {"a": 1, "b": 2},
        ["no", False],
        ["runtime-capability-unavailable", False],
    ]
    assert broken.fault["message"] == "ZeroDivisionError: division by zero"


async def test_a_rerun_repeats_no_journaled_step(stage, files):
    run = await stage.run("<Run #s { src = @journaled }>", files, 21)
    assert await heard(stage, 2) == [["charge", 21], ["act", "duplicate", "T-1", True]]
    again = await stage.end(await stage.engine.rerun(run.id))
    assert run.output == again.output == [42, "acted"]
    assert stage.heard.empty()
    assert (await stage.run("<Run #s { src = @failing_act }>", files)).output == "caught as itself"


async def test_the_capabilities(stage, files):
    run = await stage.run("<Run #s { src = @capabilities }>", files)
    found, card = [{"key": "1", "document": {"text": "blue mug"}}], {"title": "Title", "body": "Body"}
    assert run.output == ["created", "sent", found, card]
    assert (await stage.run("<Run #s { src = @secret }>", files)).fault["code"] == "issue-required"


async def test_only_an_ai_workflow_has_ai(new_stage, files, tmp_path):
    roots = {"ai_global_root": tmp_path / "global", "ai_workspace_root": tmp_path / "workspace"}
    stage = await new_stage(ai_operations={"shout": lambda _, text, config: text.upper()}, **roots)
    body, resources = (
        "<Run #s { src = @ask_ai }>",
        '<Resources [ <Resource #prompt { src = "vfs://./p.txt" }> ]>',
    )
    run = await stage.run(body, files | {"p.txt": "\ufeffa\r\nb"}, root="AICtrlWorkflow", children=resources)
    assert run.output == ["A\nB", "workspace"]
    [called] = [e["data"] for e in await stage.engine.history(run.id) if e["type"].endswith("ai.called")]
    assert [each["id"] for each in called["materials"]] == ["prompt"]
    assert (await stage.run(body, files)).fault["code"] == "runtime-capability-unavailable"


@pytest.mark.parametrize(
    ("file", "source"),
    [("s.py", "def f(*_): return {1}"), ("s.ts", "export const f = () => new Set([1]);")],
    ids=["python", "typescript"],
)
async def test_what_a_sink_returns_need_not_be_data(stage, file, source):
    nodes = (ENTRY, sink("note", "@f", x="in/x"), returning(y="in/x"))
    children = contract("t.Flow0", "x", "y")
    flow = await stage.deploy(" ".join(nodes), {file: source}, "EagerDataFlow", children)
    assert await stage.engine.call(flow, {"x": 1}) == {"y": 1}
