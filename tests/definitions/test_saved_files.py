"""Bundles as Windows, macOS and their editors save them."""

import pytest

from ctrlflow.definitions.loading import load
from tests.support.xnl import STEPS, F, codes, flow, load_bundle, places, revision_of, write

RUN = f"<Run #a {{ src = {F} }}>"
CONFIG = "<Config [ <ConfigEntry #shop { rate = 7 }> ]>"
PROMPTED = flow(RUN, root="AICtrlWorkflow", children='<Resources [ <Resource #p { src = "vfs://./p.md" }> ]>')


def test_a_manifest_in_other_letters_is_still_the_entry(tmp_path):
    files = {"Manifest.XNL": flow(RUN), "Another.xnl": flow(RUN, name="t.Other"), "config.xnl": CONFIG}
    loaded, _ = load_bundle(tmp_path, files)
    assert (loaded.main, loaded.diagnostics) == ("t.Flow", [])
    assert "b/config.xnl" in loaded.revisions[0].files


@pytest.mark.parametrize("given", ["", "manifest.xnl"])
@pytest.mark.parametrize("name", ["settings.xnl", "config.xnl.txt", "config (1).xnl"])
def test_a_domain_that_would_be_passed_over_is_pointed_out(tmp_path, name, given):
    marked = write(tmp_path, {"manifest.xnl": flow(RUN), "steps.py": STEPS, name: f"‸{CONFIG}"})
    loaded = load([tmp_path / given])
    assert (codes(loaded), places(loaded)) == (["misnamed-file"], marked)
    assert "Rename it to config.xnl" in loaded.diagnostics[0].remedy


@pytest.mark.parametrize(
    ("saved", "remedy"),
    [
        ("lib/Étapes.py", "Rename Étapes.py to étapes.py: letter case"),
        ("Lib/étapes.py", "Rename Lib to lib: letter case"),
        ("lib/e\u0301tapes.py", "accents are encoded differently"),
        ("lib/étapes.py.txt", "has added .txt"),
        ("lib/other.py", "Create it"),
    ],
)
def test_a_missing_file_that_seems_to_be_there_is_explained(tmp_path, saved, remedy):
    manifest = flow('<Run #a { src = "vfs://./lib/étapes.py#f" }>')
    loaded, _ = load_bundle(tmp_path, {"manifest.xnl": manifest, saved: STEPS})
    assert codes(loaded) == ["vfs-ref-missing"]
    assert remedy in loaded.diagnostics[0].remedy


@pytest.mark.parametrize("path", [r"a\u0000.xnl", "a/" * 3000], ids=["NUL", "long"])
def test_a_path_that_no_file_can_have_is_refused(tmp_path, path):
    loaded, _ = load_bundle(tmp_path, flow(children=f'<StepSpaceRef {{ src = "{path}" }}>'))
    assert "invalid-attribute" in codes(loaded)
    assert any("can name no file" in each.message for each in loaded.errors)


@pytest.mark.parametrize("string", [r'"C:‸\temp\new"', r'"data‸\in.csv"', r'"‸\d+"', r'"\\a\n‸\.b"'])
def test_a_backslash_that_is_lost_is_warned_of(tmp_path, string):
    loaded, marked = load_bundle(tmp_path, flow(f"<Return #a {{ value = {string} }}>"))
    assert (codes(loaded), places(loaded), loaded.errors) == (["lost-backslash"], marked, [])


def test_one_that_is_doubled_or_an_escape_is_not(tmp_path):
    revision_of(tmp_path, flow(r'<Return #a { value = ["C:\\temp" "A:\nyes \"\u00e9\" \/"] }>'))


@pytest.mark.parametrize(
    ("saved", "line"),
    [(STEPS.encode("utf-16"), 1), (STEPS.encode("utf-16-le"), 1), (f"{STEPS}x = 'é'".encode("cp1252"), 3)],
)
def test_code_in_another_encoding_is_told_so(tmp_path, saved, line):
    write(tmp_path, {"manifest.xnl": flow(RUN)})
    (tmp_path / "steps.py").write_bytes(saved)
    [diagnostic] = load([tmp_path]).diagnostics
    assert (diagnostic.code, diagnostic.line) == ("code-syntax-error", line)
    assert "Save it as UTF-8" in diagnostic.message


@pytest.mark.parametrize("name", ["µs", "cafe\u0301"])
async def test_a_function_is_found_by_the_name_that_was_typed(world, name):
    code = f"async def {name}(runtime, input, config):\n    return 7\n"
    assert (await world.run(f'<Run #a {{ src = "vfs://./steps.py#{name}" }}>', code=code)).output == 7


@pytest.mark.parametrize(
    ("saved", "said"),
    [("Hi".encode("utf-16-le"), "Line 1"), (b"Hi\r\n\x1a", "Ctrl-Z"), ("Hi\r\né".encode("cp1252"), "Line 2")],
)
def test_a_prompt_that_is_not_plain_text_reaches_no_model(tmp_path, saved, said):
    write(tmp_path, {"manifest.xnl": PROMPTED, "steps.py": STEPS})
    (tmp_path / "p.md").write_bytes(saved)
    [diagnostic] = load([tmp_path]).diagnostics
    assert (diagnostic.code, said in diagnostic.message) == ("invalid-resource", True)
