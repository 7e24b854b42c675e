import subprocess
import sys

from tests.support.commands import bundle, step


async def test_a_clean_bundle_passes_and_leaves_nothing_behind(embedded, flows, tmp_path):
    assert (await embedded("check", flows))[:2] == (0, '{"diagnostics":[]}\n')
    assert (await embedded.text("check", flows)).stdout == "Checked 5 flows: no problems.\n"
    assert list(tmp_path.iterdir()) == []


async def test_errors_have_their_place_and_stop_a_deploy(embedded, tmp_path):
    bundle(tmp_path, "Bad", step("absent"))
    bundle(tmp_path, "Good", step("echo"))
    checked = await embedded("check", "Bad")
    [found] = checked.json["diagnostics"]
    assert (checked.code, list(found)) == (1, ["severity", "code", "message", "file", "line", "column"])
    place = f"Bad/manifest.xnl:4:{found['column']}: code-ref-export-missing: "
    assert (await embedded.text("check", "Bad")).stdout.startswith(place)
    for words in (["deploy", "Good", "Bad"], ["run", "Bad"]):
        refused = await embedded(*words)
        assert (refused.refusal, refused.json["diagnostics"]) == ((1, "invalid-definition"), [found])
    assert (await embedded("start", "t.Good")).refusal == (1, "flow-not-found")
    assert (await embedded("check", "nowhere")).json["diagnostics"][0]["code"] == "path-not-found"


async def test_a_called_flow_may_be_among_those_deployed(embedded, flows, tmp_path):
    caller = bundle(tmp_path, "Caller", '<CallFlow #call { flow = "work-ctrl-flow://t.Echo" }>')
    warned = await embedded("check", caller)
    assert (warned.code, warned.json["diagnostics"][0]["severity"]) == (0, "warning")
    await embedded("deploy", flows / "Echo")
    assert (await embedded("check", caller)).json == {"diagnostics": []}


def test_it_does_not_wait_for_the_engine_to_be_imported(flows):
    command = [sys.executable, "-X", "importtime", "-m", "ctrlflow", "check", flows / "Echo"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "lark" in imported
    assert not imported & {"asyncio", "structlog", "nats", "aiosqlite", "uvloop", "ctrlflow.actors"}
