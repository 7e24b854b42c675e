import pytest

from ctrlflow.definitions.loading import load
from ctrlflow.definitions.plan import Port
from tests.support.data_flows import ENTRY, contract, eager, node, returning, sink, subflow, transform
from tests.support.xnl import STEPS, F, codes, flow, load_bundle, places, revision_of, write

STEP, END = transform("a", x="in/x"), returning(y="a/y")
CHILD = eager(ENTRY, STEP, END, name="t.Child")


def with_child(*nodes, child=CHILD):
    return {"manifest.xnl": eager(ENTRY, *nodes), "child/manifest.xnl": child, "child/steps.py": STEPS}


ERRORS = {
    "flow-contract-missing": ["‸" + flow(ENTRY + returning(), root="EagerDataFlow")],
    "missing-attribute": [
        eager(ENTRY, returning(), gives="")
        .replace("<FlowContract", "‸<FlowContract")
        .replace("outputPorts = []", ""),
        eager(ENTRY, STEP, END, "‸" + node("TransformNode", "b", f"src = {F}", after="in")),
        eager(ENTRY, STEP, END, "‸" + node("SinkNode", "b", after="in")),
    ],
    "duplicate-port": [
        eager(ENTRY, STEP, END).replace('inputPorts = ["x"]', 'inputPorts = ["x" ‸"x"]'),
        eager(ENTRY, STEP.replace('["y"]', '["y" ‸"y"]'), END),
    ],
    "invalid-graph": [
        "‸" + eager(returning(), gives=""),
        "‸" + eager(ENTRY, STEP),
        eager(ENTRY, "‸<EntryNode #again>", STEP, END),
        eager(ENTRY, STEP, END, "‸" + END.replace("#out", "#again")),
    ],
    "duplicate-statement-id": [eager(ENTRY, STEP, "‸" + STEP, END)],
    "statement-not-allowed": [
        eager(ENTRY, STEP, END, f"‸<Run #r {{ src = {F} }}>"),
        flow("‸<EntryNode #in>"),
    ],
    "facet-not-allowed": [{"manifest.xnl": eager(ENTRY, STEP, END), "state.def.xnl": "‸<StateDef #s>"}],
    "invalid-port-ref": [
        eager(ENTRY, STEP, returning(y="‸b/y")),
        eager(ENTRY, STEP, returning(y="‸a/z")),
        eager(ENTRY, transform("a", x="‸in/y"), END),
        eager(ENTRY, sink("a", x="in/x"), returning(y="‸a/y")),
        eager(ENTRY, STEP, returning(y="‸a")),
        eager(ENTRY, STEP, END, sink("late", y="‸out/y")),
        eager(ENTRY, STEP, "<ReturnNode #out { inputs = { y = ‸5 } }>"),
        with_child(subflow("a", "t.Child", x="in/x"), returning(y="‸a/z")),
    ],
    "invalid-node-ref": [
        eager(ENTRY, STEP, returning(y="a/y", after="‸b")),
        eager(ENTRY, STEP, END, sink("late", after="‸out")),
        eager(ENTRY, STEP, END, f'<SinkNode #s {{ src = {F} waitFor = [‸"a"] }}>'),
    ],
    "port-mismatch": [
        eager(ENTRY, STEP, returning().replace("inputs = ", "inputs = ‸")),
        eager(ENTRY, STEP, returning(y="a/y", z="a/y").replace("inputs = ", "inputs = ‸")),
        with_child(subflow("a", "t.Child", z="in/x").replace("inputs = ", "inputs = ‸"), END),
    ],
    "unreachable-node": [eager(ENTRY, STEP, END, "‸" + sink("island"))],
    "graph-cycle": [
        eager(ENTRY, transform("a", x="in/x", after="‸a"), END),
        eager(ENTRY, transform("a", x="in/x", z="b/y"), transform("b", x="‸a/y"), END),
    ],
    "invalid-flow-ref": [
        eager(ENTRY, node("SubFlowNode", "a", 'flow = ‸"instant-ctrl-flow://t.Child"', x="in/x"), END),
        with_child(
            subflow("a", "t.Child", x="in/x").replace("flow = ", "flow = ‸"), END, child=flow(name="t.Child")
        ),
    ],
    "subflow-recursion": [
        eager(ENTRY, subflow("a", "t.Flow", x="in/x").replace("flow = ", "flow = ‸"), END),
        with_child(
            subflow("a", "t.Child", x="in/x").replace("flow = ", "flow = ‸"),
            END,
            child=eager(ENTRY, subflow("a", "t.Flow", x="in/x"), END, name="t.Child"),
        ),
    ],
}


@pytest.mark.parametrize(("code", "files"), [(code, each) for code in ERRORS for each in ERRORS[code]])
def test_a_mistake_is_named_once_at_its_place(tmp_path, code, files):
    loaded, marked = load_bundle(tmp_path, files)
    assert (codes(loaded), places(loaded)) == ([code], marked)
    assert "t.Flow" not in [revision.plan.flow for revision in loaded.revisions]


def test_nodes_may_come_in_any_order_and_ports_from_a_file_of_their_own(tmp_path):
    manifest = flow(
        returning(y="a/y", after="s") + sink("s", after="in") + STEP + ENTRY, root="EagerDataFlow"
    )
    [graph] = revision_of(tmp_path, {"manifest.xnl": manifest, "flow.contract.xnl": contract()}).plan.body
    assert (graph.id, graph.input_ports, graph.outputs) == ("in", ("x",), {"y": Port("a", "y")})
    assert [(each.statement.id, each.wait_for, each.outputs) for each in graph.nodes] == [
        ("s", ("in",), None),
        ("a", (), ("y",)),
    ]


def test_impl_stands_for_src_and_a_type_changes_nothing(tmp_path):
    typed = STEP.replace("src = ", 'type = "vfs://./absent.ts#Step" impl = ')
    plain = revision_of(tmp_path, eager(ENTRY, STEP, END)).plan
    assert revision_of(tmp_path, eager(ENTRY, typed, END)).plan == plain
    loaded, marked = load_bundle(tmp_path, eager(ENTRY, STEP.replace("src = ", f"‸impl = {F} src = "), END))
    assert (codes(loaded), places(loaded)) == (["unknown-attribute"], marked)


def test_a_subflow_that_is_only_deployed_is_taken_on_trust(tmp_path):
    write(tmp_path, {"f.xnl": eager(ENTRY, subflow("a", "t.Child", x="in/x"), END)})
    assert codes(load([tmp_path])) == ["flow-not-found"]
    assert codes(load([tmp_path], deployed={"t.Child": "EagerDataFlow"})) == []
