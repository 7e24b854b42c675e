from tests.support.commands import bundle, step
from tests.support.xnl import flow, write


async def test_a_flow_is_printed_as_mermaid_and_nothing_is_left_behind(embedded, flows, tmp_path):
    mermaid = (
        'flowchart TD\n  n0(["<b>t.Echo</b><br>WorkCtrlFlow"])\n  n1["<b>echo</b><br>Run echo()"]\n'
        '  n2(["end"])\n  n0 --> n1\n  n1 --> n2\n'
    )
    assert await embedded.text("graph", flows / "Echo") == (0, mermaid, "")
    assert (await embedded("graph", flows, "--flow", "t.Echo")).json == {
        "name": "t.Echo",
        "kind": "WorkCtrlFlow",
        "mermaid": mermaid,
        "nodes": {"n1": "echo"},
        "diagnostics": [],
    }
    assert list(tmp_path.iterdir()) == []


async def test_it_says_what_there_is_to_choose_from(embedded, flows, tmp_path):
    several = await embedded("graph", flows)
    assert several.refusal == (2, "usage")
    assert "Give --flow one of t.Echo, t.Fail, t.Gate, t.Hog, t.Wait." in several.stdout
    mistyped = await embedded("graph", flows, "--flow", "t.Ecco")
    assert (mistyped.refusal, "Did you mean t.Echo?" in mistyped.stdout) == (
        (1, "definition-not-found"),
        True,
    )
    write(tmp_path, {"two/a.xnl": flow(), "two/b.xnl": flow()})
    assert (await embedded("graph", "two", "--flow", "t.Flow")).refusal == (1, "duplicate-flow")
    assert (await embedded("graph", "nowhere")).json["diagnostics"][0]["code"] == "path-not-found"
    assert (await embedded("graph", flows, "--workspace", "nowhere")).refusal == (1, "path-not-found")


async def test_a_flow_is_drawn_before_its_code_is_written(embedded, tmp_path):
    folder = bundle(tmp_path, "Early", step("absent"))
    for problem in ("code-ref-export-missing", "code-syntax-error", "vfs-ref-missing"):
        ended = await embedded.text("graph", folder)
        assert (ended.code, problem in ended.stderr) == (0, True)
        assert '  n1["<b>absent</b><br>Run absent()"]\n' in ended.stdout
        if problem == "code-ref-export-missing":
            (folder / "steps.py").write_text("def (")
        else:
            (folder / "steps.py").unlink(missing_ok=True)


async def test_so_is_one_that_names_its_code_in_its_config(embedded, tmp_path):
    config = '<Config [ <ConfigEntry #code { pack = "vfs://./later.py#pack" }> ]>'
    folder = bundle(tmp_path, "Early", '<Run #r { src = "config://#code/pack" }>', children=config)
    assert "Run pack()" in (await embedded("graph", folder)).json["mermaid"]


async def test_other_errors_stop_it_unless_they_are_in_another_definition(embedded, tmp_path):
    bundle(tmp_path, "Bad", "<Timer #t>")
    bundle(tmp_path, "Holed", children='<StepSpaceRef { src = "absent.xnl" }>')
    bundle(tmp_path, "Good", '<CallFlow #c { flow = "work-ctrl-flow://t.Bad" }>')
    write(tmp_path, {"Torn/manifest.xnl": "<WorkCtrlFlow #t.Torn ["})
    write(tmp_path, {"Alien/manifest.xnl": flow(root="AIDataWorkflow", name="t.Alien")})
    for name, code in {
        "Bad": "missing-attribute",
        "Holed": "invalid-step-space",
        "Torn": "parse-error",
        "Alien": "runtime-capability-unavailable",
    }.items():
        ended = await embedded("graph", ".", "--flow", f"t.{name}")
        assert (ended.refusal, ended.json["diagnostics"][0]["code"]) == ((1, "invalid-definition"), code)
    assert (await embedded("graph", ".", "--flow", "t.Good")).json["nodes"] == {"n1": "c"}


async def test_it_tells_of_a_diagram_that_is_too_large_for_mermaids_defaults(embedded, tmp_path):
    ended = await embedded.text(
        "graph", bundle(tmp_path, "Long", *(step("echo", f"s{n}") for n in range(500)))
    )
    assert (ended.code, ended.stdout.count("-->")) == (0, 501)
    assert "501 edges" in ended.stderr
