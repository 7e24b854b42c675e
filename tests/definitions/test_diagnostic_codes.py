"""No diagnostic is without a test or a line in the manual."""

import ast
import re
from pathlib import Path

HERE = Path(__file__)
ROOT = HERE.parents[2]
CODE = re.compile(r"[a-z]+(-[a-z]+)+")


def nodes(files, kind):
    trees = (ast.parse(file.read_bytes()) for file in files)
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def codes_among(expressions):
    texts = (node.value for node in expressions if isinstance(node, ast.Constant))
    return {text for text in texts if isinstance(text, str) and CODE.fullmatch(text)}


def documented():
    tables = (ROOT / "docs/language.md").read_text("utf-8").partition("## Diagnostics")[2]
    return {
        code for cell in re.findall(r"^\| (`.+?) \|", tables, re.M) for code in re.findall("`(.+?)`", cell)
    }


def test_the_manual_has_every_code_that_is_reported_and_none_that_the_source_lacks():
    sources = list((ROOT / "definitions").rglob("*.py"))
    reports = [
        call for call in nodes(sources, ast.Call) if getattr(call.func, "attr", "") in ("error", "warning")
    ]
    reported = codes_among(argument for call in reports for argument in call.args)
    assert "empty-fallback" in reported
    assert reported <= documented() <= codes_among(nodes(sources, ast.Constant))


def test_every_code_is_expected_by_some_test():
    """As a whole string in an assertion, a parametrized case or a table of cases."""
    tests = [file for file in HERE.parent.rglob("test_*.py") if file != HERE]
    assert documented() - codes_among(nodes(tests, ast.Constant)) == set()
