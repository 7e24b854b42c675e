import re
from pathlib import Path

from ctrlflow.definitions.checking.statements import RULES
from ctrlflow.definitions.loading import load
from tests.support.xnl import write

MANUAL = (Path(__file__).parents[2] / "docs/language.md").read_text("utf-8")


def test_the_examples_load_and_show_every_statement(tmp_path):
    examples = dict(re.findall(r"`([\w/.]+)`:\n\n```(?:xnl|python)\n(.*?)```", MANUAL, re.DOTALL))
    assert len(examples) == len(re.findall("```(xnl|python)", MANUAL))
    write(tmp_path, examples)
    loaded = load([tmp_path])
    assert (loaded.given, loaded.diagnostics) == (["shop.Fulfil", "shop.Quote", "shop.Subscribe"], [])
    shown = set(re.findall(r"<(\w+)", "".join(examples.values())))
    assert RULES.keys() - shown == {"TaskStep", "RunBlock"}  # tasks.md runs the first
