"""Each diagram is read as its edges, `start -label-> end`, with the first lines of the nodes' labels."""

import shutil
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from ctrlflow.definitions import plan
from ctrlflow.definitions.conditions import All, AnyOf, Check, Not
from ctrlflow.definitions.drawing.choosing import draw_path
from ctrlflow.definitions.drawing.diagram import Box
from ctrlflow.definitions.drawing.flow import draw_flow
from ctrlflow.definitions.drawing.phrases import condition_lines, deadline
from ctrlflow.definitions.drawing.steps import Drawn
from ctrlflow.definitions.limits import Limits
from tests.support.xnl import F, flow, revision_of

EXAMPLES = Path(__file__).parents[3] / "examples"
RELEASES = EXAMPLES / "release-review"


def run(id):
    return f"<Run #{id} {{ src = {F} }}>"


def edges(diagram):
    return {
        f"{start.label[0]} {'~' if dashed else '-'}{', '.join(label)}> {end.label[0]}"
        for start, end, label, dashed in diagram.edges
    }


def labels(diagram):
    return {node.label[0]: ", ".join(node.label[1:]) for node in diagram.nodes}


def boxes(box):
    return [boxes(each) if isinstance(each, Box) else each.label[0] for each in box.members]


def example(path, name=None):
    return draw_path(EXAMPLES / path, name, None, Limits()).diagram


@pytest.fixture
def drawn(tmp_path):
    def draw(body, **details):
        stored = msgspec.json.encode(revision_of(tmp_path, flow(body, **details)).plan)
        return draw_flow(msgspec.json.decode(stored, type=plan.Plan))

    return draw


FLOWS = {
    "If": (
        f"<If #i ( <Branches [ <Branch #x {{ when = {F} }} [ {run('a')} ]>"
        f"<Branch #y {{ when = {F} }} [ <Return #r> ]> ]> )>",
        ["i -x, f()> a", "i -y, f()> r", "a -> end", "i -otherwise> end"],
    ),
    "Fallback": (
        f"<Fallback #i [ <Strategy #x [ {run('a')} ]> <Strategy #y {{ on = ['timeout'] }} [ {run('b')} ]> ]>",
        ["i -1: x> a", "i ~2: y, on timeout> b", "a -> end", "b -> end"],
    ),
    "Until": (
        f"<Until #i {{ when = {F} }} [ {run('a')} {run('b')} ]>",
        ["i -false> a", "a -> b", "b -> i", "i -true> end"],
    ),
    "ForEach": (
        f"<ForEach #i {{ when = {F} }} [ {run('a')} ]>",
        ["i -each item> a", "a -> i", "i -all done> end"],
    ),
    "Parallel": (
        f"<Parallel #i ( <Lanes [ <Lane #x [ {run('a')} ]> <Lane #y [ {run('b')} ]> ]> )>",
        ["i -x> a", "i -y> b", "a -> all lanes", "b -> all lanes", "all lanes -> end"],
    ),
    "Race": (
        f"<Race #i {{ mode = 'first-success' }} ( <Candidates [ <Candidate #x [ {run('a')} ]>"
        f"<Candidate #y [ {run('b')} ]> ]> )>",
        ["i -x> a", "i -y> b", "a -> first-success", "b -> first-success", "first-success -> end"],
    ),
    "Ensure": (
        f"<Ensure #i ( <OnFault [ {run('f')} ]> <OnCancel [ {run('c')} ]> ) [ {run('a')} ]>",
        [
            "i -> a",
            "a -> end",
            "i ~on fault> f",
            "f -> the fault goes on",
            "i ~on cancel> c",
            "c -> the cancellation goes on",
        ],
    ),
    "Restart": ("<Timer #i { durationMs = 1 }> <Restart #r>", ["i -> r", "r ~> t.Flow"]),
}


@pytest.mark.parametrize(("body", "expected"), FLOWS.values(), ids=FLOWS)
def test_the_ways_through_a_statement(drawn, body, expected):
    assert edges(drawn(body)) == {"t.Flow -> i", *expected}


def test_every_statement_of_a_plan_has_a_node():
    assert set(get_args(get_args(plan.Body)[0])) == {*get_args(Drawn), plan.Graph}


def test_a_box_holds_what_its_head_looks_after_and_labels_give_the_settings(drawn):
    diagram = drawn(
        f"""<Ensure #e ( <OnFault [ {run("undo")} ]> ) [
          <Retry #r {{ maxAttempts = 3 backoffMs = 1500 backoffFactor = 2 }} [
            <Timeout #t {{ timeoutMs = 7200000 }} [ <Require #q {{ when = {F} }}> ]>
          ]>
          <ExternalJob #j {{ signalKind = "job" signalKey = "input://id" timeoutMs = 60000 }}>
        ]> <Return #done {{ value = [1] }}>"""
    )
    assert boxes(diagram.top) == [
        "t.Flow",
        ["e", ["r", ["t", "q"]], "j"],
        "undo",
        "the fault goes on",
        "done",
    ]
    assert {node.id: ", ".join(node.label[1:]) for node in diagram.nodes if node.id} == {
        "e": "Ensure",
        "r": "Retry, 3 attempts, backoff 1500 ms ×2",
        "t": "Timeout after 2 h",
        "q": "Require f()",
        "j": "ExternalJob, signal job input://id, within 1 min",
        "undo": "Run f()",
        "done": "Return [1]",
    }


def test_a_block_is_drawn_once_and_one_that_always_returns_leads_nowhere():
    a, both = plan.Run("a", plan.Code("s.py", "f")), (plan.RunBlock("one", "b"), plan.RunBlock("two", "b"))
    blocks = {"b": (a,), "last": (plan.Return("r"),)}
    body = (*both, plan.RunBlock("three", "last"))
    diagram = draw_flow(plan.Plan("t.Flow", "WorkCtrlFlow", "1", body, blocks=blocks))
    assert boxes(diagram.top) == [
        "t.Flow",
        "one",
        ["b", "a", "back to the RunBlock"],
        "two",
        "three",
        ["last", "r"],
    ]
    assert {"one ~runs> b", "two ~runs> b", "one -> two", "three ~runs> last"} <= edges(diagram)


def test_a_data_flow_has_its_ports_on_its_edges():
    code, order = plan.Code("s.py", "f"), plan.Port("in", "order")
    nodes = (
        plan.GraphNode(plan.CallFlow("sub", "t.Sub", "EagerDataFlow"), {"x": plan.Port("price", "cents")}),
        plan.GraphNode(plan.Run("price", code), {"order": order}, outputs=("cents",)),
        plan.GraphNode(plan.Run("audit", code), wait_for=("price",)),
    )
    graph = plan.Graph("in", ("order",), nodes, "out", {"y": plan.Port("sub", "y")}, ("audit",))
    diagram = draw_flow(plan.Plan("t.Flow", "EagerDataFlow", "1", (graph,)))
    assert edges(diagram) == {
        "in -order> price",
        "price -cents → x> sub",
        "price ~> audit",
        "sub -y> out",
        "audit ~> out",
    }
    assert [labels(diagram)[id] for id in ("sub", "price", "audit")] == [
        "SubFlowNode t.Sub",
        "TransformNode f()",
        "SinkNode f()",
    ]


def test_a_task_step_leads_to_its_tasks():
    diagram = example("expense")
    assert {"ask-finance ~> finance", "finance ~> Check the receipts", "finance ~> Book the cost"} <= edges(
        diagram
    )
    assert labels(diagram)["Book the cost"] == "for group:treasury"


def test_an_automation():
    diagram = example("fulfil-on-order.xnl")
    on = "On the Fact order.placed"
    assert edges(diagram) == {f"shop.FulfilOnOrder -> {on}", f"{on} -> When", "When -true> StartFlow"}
    assert labels(diagram)["When"] == "fact://data/lines/0 exists true, and not fact://data/test equals true"
    assert labels(diagram)["StartFlow"].startswith("flow = shop.Fulfil, id = fact://data/orderId")
    assert "On the cron 30 2 * * * -> StartFlow" in edges(example("nightly/schedule.xnl"))


def test_a_workflow_an_agent_and_a_resource_type():
    assert edges(example(RELEASES, "acme.ReleaseReview")) == {
        "acme.ReleaseReview -> review",
        'review -pass, result://verdict equals "pass"> release',
        'review -fail, result://verdict equals "fail"> rejected',
        "release -shipped> released",
        "acme.ReleaseReview ~requires> repo",
        "acme.ReleaseReview ~requires> target",
    }
    agent = {"reviewer -is filled by> acme.Reviewer", "acme.Reviewer -runs> acme.Review"}
    assert edges(example(RELEASES, "acme.Reviewer")) == agent
    environment = example(RELEASES, "acme.Environment")
    assert edges(environment) == {"acme.Environment -> deploy", "deploy -runs> acme.Deploy"}
    assert labels(environment)["deploy"] == "Action, input repository, tag, commit, needs approval"
    assert edges(example(RELEASES, "acme.Repository")) == {"acme.Repository -> repository.tagged"}


def test_a_pack_holds_all_beside_it_or_what_it_includes_with_their_flows(tmp_path):
    assert {
        "acme.Repository ~repository.tagged> acme.ReviewEachTag",
        "acme.ReviewEachTag -creates an Issue> acme.ReleaseReview",
        "acme.ReleaseReview -reviewer> acme.Reviewer",
        "acme.ReleaseReview ~requires target> acme.Environment",
        "acme.Environment -deploy> acme.Deploy",
    } <= edges(example(RELEASES / "pack.xnl"))
    pack = shutil.copytree(RELEASES, tmp_path / "p") / "pack.xnl"
    pack.write_text(pack.read_text().replace(">", '{ includes = ["acme.Reviewer" "acme.Typo"] }>'))
    assert boxes(example(pack).top) == [["acme.Releases", "acme.Reviewer", "acme.Review"], "acme.Typo"]


def test_conditions_keep_their_grouping():
    a, b, c = (Check(name, "above", 1) for name in "abc")
    condition = All((a, Not(AnyOf((b, All((c, a)))))))
    assert (
        " ".join(condition_lines(condition)) == "a above 1 and not (b above 1 or (c above 1 and a above 1))"
    )


def test_a_deadline_is_a_date_if_it_can_be():
    assert deadline(None, 86_400_000, "for") == "until 1970-01-02 00:00:00 UTC"
    assert deadline(None, 10**18, "for") == f"until {10**18}"
    assert deadline(0, None, "for") == "for 0 ms"
