"""A flow in parts: Blocks, and a StepSpace."""

import pytest

from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.loading import load
from tests.support.xnl import F, codes, flow, instant, load_bundle, places, revision_of

RUN = f"<Run #r {{ src = {F} }}>"
TASK = '<TaskStep #ask { task = "task-space://#t" }>'
SPACE = '<TaskSpace #s [ <Task #t { ownerAccount = "user:ana" }> ]>'


def use(block, id=None, mark=""):
    return f'<RunBlock #{id or f"to-{block}"} {{ block = {mark}"block://#{block}" }}>'


def blocks(**bodies):
    written = (
        f"{'‸' * body.startswith('!')}<Block #{id} [ {body.lstrip('!')} ]>" for id, body in bodies.items()
    )
    return f"<Blocks [ {' '.join(written)} ]>"


def lanes(*bodies):
    return f"<Parallel #p ( <Lanes [ {' '.join(f'<Lane #l{n} [ {b} ]>' for n, b in enumerate(bodies))} ]> )>"


def chain(length, marked=None):
    bodies = {
        f"b{n}": "!" * (n == marked) + (use(f"b{n + 1}") if n < length else "") for n in range(1, length + 1)
    }
    return flow(use("b1"), children=blocks(**bodies))


def doubling(depth, marked=None):
    bodies = {
        f"b{n}": "!" * (n == marked) + use(f"b{n + 1}", f"x{n}") + use(f"b{n + 1}", f"y{n}")
        for n in range(depth)
    }
    return flow(use("b0"), children=blocks(**bodies, **{f"b{depth}": RUN}))


def spaced(refs='<StepRef #a { src = "a.xnl" }>', src='"space.xnl"', body="", **steps):
    return {
        "manifest.xnl": flow(body, children=f"<StepSpaceRef {{ src = {src} }}>"),
        "space.xnl": f"<StepSpace [ {refs} ]>",
        **{f"{name}.xnl": text for name, text in ({"a": step("a", RUN)} | steps).items()},
    }


def step(id, core):
    return f"<Step #{id} ( <Core [ {core} ]> )>"


def group_ref(id, mark=""):
    return f'{mark}<StepGroupRef #{id} {{ src = "{id}.xnl" }}>'


def groups(depth, marked):
    """Each in a file of its own."""
    files = {
        f"g{n}": "‸" * (n == marked) + f"<StepGroup #g{n} [ {group_ref(f'g{n + 1}')} ]>"
        for n in range(1, depth + 1)
    }
    return spaced(group_ref("g1"), **files)


PROBLEMS = {
    "invalid-block-ref": [
        flow(use("absent", mark="‸")),
        flow('<RunBlock #u { block = ‸"vfs://./a.xnl" }>'),
    ],
    "block-recursion": [
        flow(use("a"), children=blocks(a=use("a", "again", "‸"))),
        flow(use("a"), children=blocks(a=use("b", mark="‸"), b=use("a", "back"))),
    ],
    "unused-block": [flow(children=blocks(a="!" + RUN))],
    "nesting-too-deep": [chain(1100, marked=101), groups(102, marked=101)],
    "too-many-statements": [doubling(40, marked=16)],
    "unused-domain-file": [{"manifest.xnl": "‸" + flow(""), "step-space.xnl": "<StepSpace []>"}],
    "statement-missing-id": [flow(children="<Blocks [ ‸<Block> ]>")],
    "duplicate-statement-id": [
        flow(RUN + use("a"), children=blocks(a="‸" + RUN)),
        flow(use("a"), children="<Blocks [ <Block #a> ‸<Block #a> ]>"),
        spaced('<StepRef #a { src = "a.xnl" }> <StepRef #b { src = "b.xnl" }>', b=step("b", "‸" + RUN)),
    ],
    "statement-not-allowed": [
        instant(use("a"), children=blocks(a="‸<Timer #t { durationMs = 1 }>")),
        flow(f"<Ensure #e ( <OnFault [ {use('a')} ]> )>", children=blocks(a=use("b"), b="‸<Return #done>")),
        flow(
            f"<ForEach #each {{ when = {F} concurrency = 2 }} [ {use('a')} ]>",
            root="BPCtrlFlow",
            children=SPACE + blocks(a="‸" + TASK),
        ),
        spaced(a=step("a", "‸<Delay #d { durationMs = 1 }>")),
    ],
    "return-ends-flow": [flow(lanes(use("a")), children=blocks(a="‸<Return #done>"))],
    "duplicate-task-step": [
        flow(
            lanes(use("a"), use("b")),
            root="BPCtrlFlow",
            children=SPACE + blocks(a=use("b", "on"), b="!" + TASK),
        )
    ],
    "invalid-step-space": [
        spaced(body="‸<Return #own>"),
        spaced(src='‸"vfs://./space.xnl"'),
        spaced('‸<StepRef { src = "a.xnl" }>'),
        spaced('<StepRef #a { src = "a.xnl" }> ‸<StepRef #a { src = "a.xnl" }>'),
        spaced(a="‸" + step("other", RUN)),
        spaced(a="‸<Step #a>"),
        spaced(group_ref("g"), g="‸<StepGroup #other>"),
        spaced(group_ref("g"), g=f"<StepGroup #g [ {group_ref('g', '‸')} ]>"),
        spaced(src='‸"absent.xnl"'),
        spaced('<StepRef #a { src = ‸"steps/a.xnl" }>'),
    ],
    "path-outside-root": [spaced('<StepRef #a { src = ‸"../a.xnl" }>'), spaced(src='‸"/space.xnl"')],
    "unexpected-element": [
        spaced(src='‸"a.xnl"'),
        spaced('<StepGroupRef #a { src = ‸"a.xnl" }>'),
        spaced('<StepRef #a { src = ‸"space.xnl" }>'),
    ],
    "parse-error": [spaced(a="<Step #a ( <Core [ ‸; ]> )>")],
}


@pytest.mark.parametrize(
    ("code", "files"),
    [(code, each) for code in PROBLEMS for each in PROBLEMS[code]],
    ids=lambda each: each if each in list(PROBLEMS) else "",
)
def test_a_mistake_is_named_once_at_its_place(tmp_path, code, files):
    loaded, marked = load_bundle(tmp_path, files)
    assert (codes(loaded), places(loaded)) == ([code], marked)


def test_a_block_is_stored_once_however_many_ways_lead_to_it(tmp_path):
    plan = revision_of(tmp_path, doubling(99), limits=Limits(max_block_statements=2**101)).plan
    assert [len(body) for body in plan.blocks.values()] == [2] * 99 + [1]


def test_one_task_may_be_asked_from_places_that_are_never_at_work_together(tmp_path):
    body = use("a", "first") + lanes(use("a", "second"), RUN)
    assert revision_of(tmp_path, flow(body, root="BPCtrlFlow", children=SPACE + blocks(a=TASK))).plan.blocks


def test_steps_follow_in_the_order_of_their_refs_and_are_frozen_with_the_flow(tmp_path):
    refs = '<StepRef #z { src = "steps/z/step.xnl" }> <StepRef #a { src = "./a.xnl" }>'
    files = spaced(refs, unused=step("unused", "")) | {"steps/z/step.xnl": step("z", "<Restart #z>")}
    revision = revision_of(tmp_path, files)
    assert [statement.id for statement in revision.plan.body] == ["z", "r"]
    assert sorted(revision.files) == [
        "b/a.xnl",
        "b/manifest.xnl",
        "b/space.xnl",
        "b/steps.py",
        "b/steps/z/step.xnl",
    ]
    assert load([tmp_path]).revisions == [revision]


def test_groups_of_steps_only_arrange_the_files(tmp_path):
    def ref(id):
        return f'<StepRef #{id} {{ src = "{id}.xnl" }}>'

    refs = f"<StepGroup #inline [ {ref('c')} {group_ref('g')} ]> {ref('b')}"
    steps = {id: step(id, f"<Run #{id} {{ src = {F} }}>") for id in "abc"}
    files = spaced(refs, g=f"<StepGroup #g [ {ref('a')} ]>", **steps)
    revision = revision_of(tmp_path, files)
    assert [statement.id for statement in revision.plan.body] == ["c", "a", "b"]
    assert "b/g.xnl" in revision.files


def test_a_part_that_is_checked_alone_points_to_its_flow(tmp_path):
    [problem] = load_bundle(tmp_path, step("a", RUN))[0].diagnostics
    assert "It is a part of one" in problem.render()
