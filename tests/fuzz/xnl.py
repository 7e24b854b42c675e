"""Bytes through the parser, the formatter and the checker.

An input is a manifest, and then any other files, each after a line such as `==> config.xnl`.
"""

import importlib
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from ctrlflow.definitions.diagnostics import Report
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.frozen import check_frozen
from ctrlflow.definitions.json_text import parse_json
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.loading import load
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.values import encode
from ctrlflow.definitions.workforce.building import build_pack
from ctrlflow.definitions.workforce.packs import seal, unseal
from ctrlflow.definitions.xnl.formatting.formatter import format_xnl
from ctrlflow.ops.api.requests import Deploy
from tests.support.xnl import MARK, write

ROOT = Path(__file__).parents[2]
LIMITS = Limits()

_HEADING = re.compile(rb"\n==> ((?:[\w-]{1,40}/){0,3}[\w-][\w.-]{0,40}\.xnl)\n")
_ANY_FUNCTION = "def __getattr__(name): ...\n"
_OTHER_FILES = {"steps.py": _ANY_FUNCTION, "prices.py": _ANY_FUNCTION, "prompt.md": "Hi", "triage.md": "Hi"}


class Target:
    def __init__(self, scratch):
        self._bundle = scratch / "workspace/b"
        shutil.rmtree(self._bundle, ignore_errors=True)
        write(self._bundle, _OTHER_FILES)

    def seeds(self):
        return list(dict.fromkeys(map(_joined, [*_examples(), *_manuals(), *_checkers_cases()])))

    def __call__(self, data):
        """Returns what was loaded, unless some file was no XNL."""
        manifest, *rest = _HEADING.split(data)
        files = {"manifest.xnl": manifest} if manifest or not rest else {}
        files |= {name.decode(): content for name, content in zip(rest[::2], rest[1::2], strict=True)}
        parsed = [_format(name, content) for name, content in files.items()]
        return self._load(files) if any(parsed) else None

    def _load(self, files):
        try:
            for name, content in files.items():
                (self._bundle / name).parent.mkdir(parents=True, exist_ok=True)
                (self._bundle / name).write_bytes(content)
            loaded = load([self._bundle])
        finally:
            for top in {name.partition("/")[0] for name in files}:
                (Path.unlink if top in files else shutil.rmtree)(self._bundle / top)
        _show(loaded.diagnostics)
        _pass_on(loaded)
        return loaded


def _format(name, content):
    """Whether it is XNL."""
    report = Report()
    formatted = format_xnl(name, content, LIMITS, report)
    _show(report.diagnostics)
    assert (formatted is None) == report.failed
    if formatted not in (None, content):
        assert format_xnl(name, formatted, LIMITS, Report()) == formatted, "Formatting again changes it"
    return formatted is not None


def _show(diagnostics):
    for diagnostic in diagnostics:
        assert diagnostic.code != "internal-error" and diagnostic.message and diagnostic.remedy, diagnostic
        assert diagnostic.line >= 1 and 1 <= diagnostic.column <= len(diagnostic.source_line) + 1, diagnostic
        assert diagnostic.render().encode().count(b"\n") <= 2, diagnostic
        assert json.loads(encode(diagnostic.as_json())) == diagnostic.as_json()


def _pass_on(loaded):
    """What has passed the checker must come through a request, the store and a pack as it is."""
    request = Deploy(loaded.revisions, loaded.automations, loaded.adoptable)
    arrived = msgspec.convert(parse_json(sent := encode(request), "The request"), Deploy)
    assert json.loads(encode(arrived)) == json.loads(sent)
    check_frozen((*arrived.revisions, *arrived.automations, *arrived.definitions), LIMITS, "invalid-request")
    for revision in arrived.revisions:
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(revision), type=Revision) == revision
    for each in (*arrived.revisions, *arrived.automations, *arrived.definitions):
        each.content_hash()
    pack = None
    with suppress(CtrlflowError):
        pack = None if loaded.errors else build_pack(loaded)
    if pack:
        assert unseal(seal(pack, LIMITS)).contents() == pack.contents()


def _joined(files):
    others = (f"\n==> {name}\n{text}" for name, text in files.items() if name != "manifest.xnl")
    return (files.get("manifest.xnl", "") + "".join(others)).replace(MARK, "").encode(errors="replace")


def _examples():
    for folder in sorted({file.parent for file in (ROOT / "examples").rglob("*.xnl")}):
        files = {file.name: file.read_text("utf-8") for file in sorted(folder.glob("*.xnl"))}
        yield files
        yield from ({"manifest.xnl": text} for text in files.values())


def _manuals():
    for page in sorted((ROOT / "docs").glob("*.md")):
        for text in re.findall(r"```xnl\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            yield {"manifest.xnl": text}


def _checkers_cases():
    """The bundles in the tables of the checker's tests, which come near each of its rules."""
    for file in sorted((ROOT / "tests/definitions/checking").glob("test_*.py")):
        module = importlib.import_module(f"tests.definitions.checking.{file.stem}")
        for name, table in vars(module).items():
            if name.isupper():
                yield from (files for files in _bundles_in(table) if len(_joined(files)) < 8000)


def _bundles_in(table):
    if isinstance(table, str):
        if table.lstrip(f"{MARK} \n").startswith("<") and "apiVersion" in table:
            yield {"manifest.xnl": table}
    elif isinstance(table, dict) and any(str(name).endswith(".xnl") for name in table):
        yield {name: text for name, text in table.items() if name.endswith(".xnl")}
    elif isinstance(table, dict | list | tuple):
        for member in table.values() if isinstance(table, dict) else table:
            yield from _bundles_in(member)
