import json
import re
from pathlib import Path

from ctrlflow.definitions.checking.data_flow import NODES
from ctrlflow.definitions.checking.statements import RULES
from ctrlflow.definitions.loading import load
from tests.support.xnl import write

MANUAL = (Path(__file__).parents[2] / "docs/language.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"`([\w/.-]+)`:\n\n```(?:xnl|python)\n(.*?)```", MANUAL, re.DOTALL))


def test_the_examples_load_and_show_every_statement(tmp_path):
    assert len(EXAMPLES) == len(re.findall("```(xnl|python)", MANUAL))
    write(tmp_path, EXAMPLES)
    loaded = load([tmp_path])
    names = ("Fulfil", "Invoice", "LandedCost", "Quote", "Subscribe", "Welcome")
    assert (loaded.given, loaded.diagnostics) == ([f"shop.{name}" for name in names], [])
    shown = set(re.findall(r"<(\w+)", "".join(EXAMPLES.values())))
    assert {*RULES, *NODES} - shown == {"TaskStep", "SubFlowNode"}  # tasks.md runs the first


async def test_the_examples_output_what_the_manual_says(world, tmp_path):
    claims = re.findall(r"^Given `(.+)`, `(.+)` outputs `(.+)`\.$", MANUAL, re.MULTILINE)
    assert len(claims) == 3
    write(tmp_path / "manual", EXAMPLES)
    await world.boot()
    await world.engine.deploy(tmp_path / "manual")
    for input, flow, output in claims:
        assert (await world.start(flow, json.loads(input))).output == json.loads(output)
