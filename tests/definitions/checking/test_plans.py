import json

import msgspec
import pytest

from ctrlflow.definitions import plan
from ctrlflow.definitions.limits import Limits
from tests.support.xnl import F, codes, flow, instant, load_bundle, revision_of

CODE = plan.Code("b/steps.py", "f")
CONFIGURED = plan.Code("b/steps.py", "f", '{"n":1}')
RUN = f"<Run #r {{ src = {F} }}>"
BODY = (plan.Run("r", CODE),)
WHEN = f"when = {F} config = {{ n = 1 }}"
ARMS = (plan.Arm("a", BODY), plan.Arm("b", ()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"<Run #s {{ src = {F} config = {{ n = 1 }} status = done }}>", plan.Run("s", CONFIGURED)),
        (f"<Require #s {{ {WHEN} }}>", plan.Require("s", CONFIGURED)),
        (
            f"<If #s ( <Branches [ <Branch #a {{ {WHEN} }}> <Otherwise [ {RUN} ]> ]> )>",
            plan.If("s", (plan.Branch("a", (), CONFIGURED),), BODY),
        ),
        (
            f"<Fallback #s [ <Strategy #a [ {RUN} ]> <Strategy #b> ]>",
            plan.Fallback("s", (plan.Strategy("a", BODY), plan.Strategy("b", ()))),
        ),
        (f"<Retry #s {{ maxAttempts = 2 }} [ {RUN} ]>", plan.Retry("s", BODY, 2)),
        (
            "<Retry #s { maxAttempts = 2 backoffMs = 1e3 backoffFactor = 2 maxBackoffMs = 9 jitter = 0.5 }>",
            plan.Retry("s", (), 2, 1000, 2.0, 9, 0.5),
        ),
        (f"<Timeout #s {{ timeoutMs = 5 }} [ {RUN} ]>", plan.Timeout("s", BODY, 5)),
        (f"<Until #s {{ {WHEN} }} [ {RUN} ]>", plan.Until("s", BODY, CONFIGURED, 9999, "fail")),
        (
            f'<Until #s {{ {WHEN} maxIterations = 3 onExhausted = "complete" }}>',
            plan.Until("s", (), CONFIGURED, 3, "complete"),
        ),
        (f"<ForEach #s {{ {WHEN} }} [ {RUN} ]>", plan.ForEach("s", BODY, CONFIGURED, 1, None)),
        (f"<ForEach #s {{ {WHEN} concurrency = 4 maxItems = 8 }}>", plan.ForEach("s", (), CONFIGURED, 4, 8)),
        (f"<Parallel #s ( <Lanes [ <Lane #a [ {RUN} ]> <Lane #b> ]> )>", plan.Parallel("s", ARMS)),
        (
            '<Race #s { mode = "first-completed" } '
            f"( <Candidates [ <Candidate #a [ {RUN} ]> <Candidate #b> ]> )>",
            plan.Race("s", ARMS, "first-completed"),
        ),
        ('<CallFlow #s { flow = "work-ctrl-flow://t.Flow" }>', plan.CallFlow("s", "t.Flow", "WorkCtrlFlow")),
        (f"<Ensure #s ( <OnFault> ) [ {RUN} ]>", plan.Ensure("s", BODY, (), None, 30_000)),
        (f"<Ensure #s {{ graceMs = 0 }} ( <OnCancel [ {RUN} ]> )>", plan.Ensure("s", (), None, BODY, 0)),
        ('<Timer #s { until = "1970-01-01T01:00:01+01:00" }>', plan.Timer("s", until=1000)),
        ('<Timer #s { durationMs = "input://a/0" }>', plan.Timer("s", plan.InputRef(("a", "0")))),
        ("<Restart #s>", plan.Restart("s")),
        ("<Return #s>", plan.Return("s")),
        ("<Return #s { value = null }>", plan.Return("s", "null")),
        (f"<Return #s {{ value = {10**30} }}>", plan.Return("s", str(10**30))),
        ("<Return #s { value = { text = <T ?>a, b</?> } }>", plan.Return("s", '{"text":"a, b"}')),
        (f"<Return #s {{ src = {F} config = {{ n = 1 }} }}>", plan.Return("s", src=CONFIGURED)),
        ("<Timer #s { durationMs = 0 }>", plan.Timer("s", 0)),
        (f"<Timer #s {{ durationMs = {plan.MAX_DURATION_MS} }}>", plan.Timer("s", plan.MAX_DURATION_MS)),
        ('<ExternalJob #s { signalKind = "k" signalKey = "y" }>', plan.ExternalJob("s", "k", "y")),
        (
            '<ExternalJob #s { signalKind = "k" signalKey = "y" timeoutMs = 7 config = { u = "x://y" } }>',
            plan.ExternalJob("s", "k", "y", 7, '{"u":"x://y"}'),
        ),
    ],
)
def test_each_statement_gives_its_plan(tmp_path, text, expected):
    made = revision_of(tmp_path, flow(text)).plan
    assert made == plan.Plan("t.Flow", "WorkCtrlFlow", "1.0.0", (expected,))
    assert msgspec.json.decode(msgspec.json.encode(made), type=plan.Plan) == made


def test_an_instant_flow_may_delay(tmp_path):
    made = revision_of(tmp_path, instant("<Delay #s { durationMs = 3 }>", children="<Blocks []>")).plan
    assert made == plan.Plan("t.Flow", "InstantCtrlFlow", "1.0.0", (plan.Delay("s", 3),))


def test_arms_without_ids_are_named_by_position(tmp_path):
    text = "<Fallback #s [ <Strategy [ <Fallback #t [ <Strategy> ]> ]> <Strategy #s-2> <Strategy> ]>"
    loaded, _ = load_bundle(tmp_path, flow(text))
    arms = loaded.revisions[0].plan.body[0].arms
    assert [arm.id for arm in (*arms, *arms[0].body[0].arms)] == ["s~1", "s-2", "s~3", "t~1"]


DOMAINS = {
    "flow.contract.xnl": '<FlowContract #t.Flow { input = "vfs://./absent.ts#Order" }>',
    "config.xnl": """<Config [
      <ConfigEntry #c { n = 3 list = [{ k = "config://#c/n" }] same = "config://#c/list" }> ]>""",
    "config.def.xnl": """<ConfigDef [
      <ConfigEntryDef #c { n = "number" list = "array" same = "array" x = "string?" }> ]>""",
    "state.def.xnl": '<StateDef #s { count = "number" note = "string?" }>',
    "state.seed.xnl": '<StateSeed #s { count = "config://#c/n" }>',
    "flow.authoring.xnl": "<FlowAuthoring #t.Flow { viewport = {} } [ <NodeLayout #r { x = 1 y = 2 }> ]>",
}


@pytest.mark.parametrize("inline", [False, True])
def test_domains_mean_the_same_as_files_and_as_children(tmp_path, inline):
    body = """<Retry #r { maxAttempts = "config://#c/same/0/k" } [
      <Return #v { value = [{ all = "config://#c" } "see config://#c" "state-def://#s"] }> ]>"""
    files = (
        flow(body, children="\n".join(DOMAINS.values()))
        if inline
        else {"manifest.xnl": flow(body), **DOMAINS}
    )
    made = revision_of(tmp_path, files).plan
    assert made.state == {"count": plan.StateField("number"), "note": plan.StateField("string", True)}
    assert made.seed == {"count": "3"}
    assert made.body[0].max_attempts == 3
    assert json.loads(made.body[0].body[0].value) == [
        {"all": {"n": 3, "list": [{"k": 3}], "same": [{"k": 3}]}},
        "see config://#c",
        "state-def://#s",
    ]


def chained(count, value):
    entries = [
        f"<ConfigEntry #e{n} {{ v = {value.replace('NEXT', f'config://#e{n + 1}/v')} }}>"
        for n in range(count)
    ]
    config = f"<Config [ {' '.join(entries)} <ConfigEntry #e{count} {{ v = 1 }}> ]>"
    return flow('<Return #r { value = "config://#e0/v" }>', children=config)


def test_references_that_double_are_refused_before_they_are_written_out(tmp_path):
    assert codes(load_bundle(tmp_path, chained(80, '["NEXT" "NEXT"]'))[0]) == ["value-too-large"]


@pytest.mark.parametrize("value", ['"NEXT"', '["NEXT"]'])
def test_a_long_chain_of_references_is_refused(tmp_path, value):
    loaded, _ = load_bundle(tmp_path, chained(1500, value))
    assert set(codes(loaded)) == {"nesting-too-deep"}
    assert all("references followed" in diagnostic.message for diagnostic in loaded.diagnostics)


def test_a_value_is_refused_just_past_its_limit(tmp_path):
    text, size = (
        flow('<Return #r { value = { "é" = [1 [] {}] b = "c" } }>'),
        len('{"é":[1,[],{}],"b":"c"}'.encode()),
    )
    assert codes(load_bundle(tmp_path, text, limits=Limits(max_value_bytes=size))[0]) == []
    assert codes(load_bundle(tmp_path, text, limits=Limits(max_value_bytes=size - 1))[0]) == [
        "value-too-large"
    ]


def test_many_copies_of_one_value_count_towards_the_revision(tmp_path):
    body = " ".join(f'<Return #r{n} {{ value = "config://#c" }}>' for n in range(20))
    text = flow(body, children=f'<Config [ <ConfigEntry #c {{ v = "{"x" * 1000}" }}> ]>')
    assert codes(load_bundle(tmp_path, text, limits=Limits(max_revision_bytes=9000))[0]) == [
        "revision-too-large"
    ]


def nested(depth):
    return flow("".join(f"<Retry #r{n} {{ maxAttempts = 1 }} [" for n in range(depth)) + "]>" * depth)


def test_the_deepest_flow_loads(tmp_path):
    assert revision_of(tmp_path, nested(99)).plan.body[0].id == "r0"


def test_a_limit_raised_past_the_stack_still_gives_a_diagnostic(tmp_path):
    loaded, _ = load_bundle(tmp_path, nested(3000), limits=Limits(max_xnl_depth=10_000))
    assert codes(loaded) == ["nesting-too-deep"]
