"""AI workflows through the commands: their settings, and `record`."""

import json

import pytest

from tests.support import xnl
from tests.support.commands import Commands
from tests.support.model_server import KEY, ModelServer

STEPS = """
def roots(runtime, input, config):
    return [str(root) for root in runtime.ai.roots]

def ask(runtime, input, config):
    request = {"effectId": "greet", "operation": "chat", "input": runtime.ai.resources["prompt"]}
    return runtime.ai.effects.invoke(request)
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    for name in ("URL", "MODEL", "API_KEY", "TIMEOUT", "GLOBAL_ROOT", "WORKSPACE_ROOT"):
        monkeypatch.delenv(f"CTRLFLOW_AI_{name}", raising=False)
    return Commands("--data", tmp_path / "data")


def bundle(folder, function):
    manifest = xnl.flow(
        f'<Run #{function} {{ src = "vfs://./steps.py#{function}" }}>',
        root="AICtrlWorkflow",
        children='<Resources [ <Resource #prompt { src = "vfs://./prompt.md" }> ]>',
    )
    xnl.write(folder / "b", {"manifest.xnl": manifest, "steps.py": STEPS, "prompt.md": "Hello"})
    return folder / "b"


async def test_the_roots_are_in_the_data_folder_unless_they_are_given(cli, tmp_path, monkeypatch):
    async def roots(*flags):
        output = (await cli("run", bundle(tmp_path, "roots"), *flags)).json["output"]
        return [root.removeprefix(f"{tmp_path}/") for root in output]

    assert await roots() == ["data/ai/global", "data/ai/workspace"]
    monkeypatch.setenv("CTRLFLOW_AI_GLOBAL_ROOT", str(tmp_path / "inherited"))
    assert await roots() == ["inherited", "data/ai/workspace"]
    monkeypatch.chdir(tmp_path)
    assert await roots("--ai-global-root", "g", "--ai-workspace-root", "w") == ["g", "w"]


async def test_record_shows_each_call_s_model_materials_tokens_and_time(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLFLOW_AI_API_KEY", f"{KEY}\n")
    async with ModelServer() as server:
        flags = "--ai-url", server.url, "--ai-model", "tiny", "--log-level", "debug"
        ran = await cli("run", bundle(tmp_path, "ask"), "--id", "r", *flags)
    assert (ran.json["output"], server.heard[0].headers["authorization"]) == ("Re: Hello", f"Bearer {KEY}")
    assert KEY not in ran.stderr
    record = (await cli("record", "r")).json
    assert (record["status"], record["nodes"]) == ("completed", [{"path": "ask", "status": "completed"}])
    [call] = record["aiCalls"]
    assert call["tokens"] == record["tokens"] == {"input": 11, "output": 3}
    row = (await cli.text("record", "r")).stdout.splitlines()[-1].split()
    assert row[:8] == ["ask", "greet", "chat", "tiny-1", "prompt", "11", "3", json.dumps(call["ms"])]
    assert (await cli("record", "none")).refusal == (1, "run-not-found")


async def test_a_wrong_setting_is_refused_without_being_shown(cli, tmp_path, monkeypatch):
    async with ModelServer() as server:
        fine = {"URL": server.url, "MODEL": "tiny"}
        for wrong, word in [
            ({"MODEL": ""}, "CTRLFLOW_AI_MODEL"),
            ({"URL": ""}, "CTRLFLOW_AI_URL"),
            ({"URL": server.url.removeprefix("http://")}, "URL"),
            ({"URL": server.url.replace("/v1", "x/v1")}, "URL"),
            ({"URL": f"{server.url}\rx"}, "URL"),
            ({"API_KEY": f"{KEY}\n{KEY}"}, "CTRLFLOW_AI_API_KEY"),
            ({"TIMEOUT": "soon"}, "CTRLFLOW_AI_TIMEOUT"),
        ]:
            with monkeypatch.context() as environment:
                for name, value in (fine | wrong).items():
                    environment.setenv(f"CTRLFLOW_AI_{name}", value)
                ended = await cli("run", bundle(tmp_path, "ask"))
            assert ended.json.get("error", {}).get("code") == "invalid-setting", ended
            assert word in ended.json["error"]["message"]
            assert KEY not in ended.stdout + ended.stderr
    assert server.heard == []
