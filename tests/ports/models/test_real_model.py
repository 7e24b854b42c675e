"""Opt-in: a real model behind a real server. A tiny one will do, since its judgement is hardly tested.

CTRLFLOW_TEST_AI_URL=http://127.0.0.1:8080/v1 pytest -s tests/ports/models/test_real_model.py
"""

import os

import pytest

from ctrlflow import Fault
from tests.support.commands import Commands
from tests.support.pages import ROOT

URL = os.environ.get("CTRLFLOW_TEST_AI_URL")
MODEL = os.environ.get("CTRLFLOW_TEST_AI_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
CITY = {
    "prompt": "Which city is named here? The parcel was sent to Paris on Monday.",
    "schema": {
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 40}},
        "required": ["city"],
        "additionalProperties": False,
    },
}

pytestmark = [
    pytest.mark.skipif(not URL, reason="CTRLFLOW_TEST_AI_URL names no endpoint"),
    pytest.mark.timeout(600),
]


@pytest.fixture
async def model():
    from ctrlflow.ports.models.openai import OpenAiModel

    model = OpenAiModel(URL, MODEL, os.environ.get("CTRLFLOW_AI_API_KEY"), 120)
    yield model
    await model.close()


async def test_chat(model):
    reply = await model.perform(
        "chat", "What is the capital of France?", {"temperature": 0, "max_tokens": 20}
    )
    print(reply)
    assert "Paris" in reply.output
    assert reply.input_tokens > 0 and 0 < reply.output_tokens <= 20


async def test_extract(model):
    print(reply := await model.perform("extract", CITY, {"temperature": 0}))
    assert "Paris" in reply.output["city"]
    with pytest.raises(Fault, match="cut off"):
        await model.perform("extract", CITY, {"temperature": 0, "max_tokens": 2})


async def test_the_support_example(tmp_path):
    cli, example = Commands("--data", tmp_path), ROOT / "examples/support"
    mail = "run", example, "--input", f"@{example / 'input.json'}", "--ai-url", URL, "--ai-model", MODEL
    assert (await cli(*mail, "--id", "first")).json["status"] == "completed"
    [ticket] = (await cli("entity", "list")).json["entities"]
    [notification] = (await cli("notification", "list")).json["notifications"]
    assert notification["topic"] == ticket["id"]
    print(ticket)

    # In another scope, so the model is also asked whether it is the same matter.
    assert (await cli(*mail, "--id", "second")).json["status"] == "completed"
    calls = (await cli("record", "second")).json["aiCalls"]
    print(calls, (await cli.text("history", "second")).stdout, sep="\n")
    assert [(call["operation"], call["faultCode"]) for call in calls] == [("extract", None), ("match", None)]
    assert all(call["tokens"]["output"] for call in calls)
