import pytest

from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.loading import load
from tests.support.xnl import STEPS, F, codes, flow, load_bundle, revision_of, write

RUN = flow(f"<Run #r {{ src = {F} }}>")


def test_a_revision_holds_what_the_flow_needs_and_nothing_else(tmp_path):
    write(
        tmp_path,
        {"common/__init__.py": "", "common/money.py": "import rates", "rates.py": "", "other.py": ""},
    )
    files = {
        "manifest.xnl": flow('<Run #r { src = "vfs://./flow-code/order.actions.py#f" }>'),
        "config.xnl": "<Config>",
        "flow-code/order.actions.py": f"import json, near\nfrom common import money\n{STEPS}",
        "flow-code/near.py": "import near",
        ".env": "SECRET=1",
        "notes.md": "",
    }
    revision = revision_of(tmp_path, files)
    assert (revision.entry, revision.bundle) == ("b/manifest.xnl", "b")
    assert sorted(revision.files) == [
        "b/config.xnl",
        "b/flow-code/near.py",
        "b/flow-code/order.actions.py",
        "b/manifest.xnl",
        "common/__init__.py",
        "common/money.py",
        "rates.py",
    ]
    assert all(content == (tmp_path / key).read_bytes() for key, content in revision.files.items())


def test_the_hash_follows_the_content_and_not_the_place(tmp_path):
    first = revision_of(tmp_path / "one", RUN).content_hash()
    assert revision_of(tmp_path / "two", {"manifest.xnl": RUN, "notes.md": ""}).content_hash() == first
    assert load([tmp_path / "one/b/manifest.xnl"]).revisions[0].content_hash() == first
    assert (
        revision_of(tmp_path / "one", {"manifest.xnl": RUN, "steps.py": STEPS + "#"}).content_hash() != first
    )


@pytest.mark.parametrize(("workspace", "bundle"), [(".", "deep/b/"), ("deep/b", ""), ("apart", "_bundle/")])
def test_keys_are_laid_out_as_the_workspace_is(tmp_path, workspace, bundle):
    write(tmp_path / workspace, {"lib/shared.py": STEPS})
    text = flow(f'<Run #a {{ src = {F} }}> <Run #b {{ src = "vfs://@/lib/../lib/shared.py#f" }}>')
    files = {"manifest.xnl": text, "steps.py": f"import near\n{STEPS}", "near.py": ""}
    revision = revision_of(tmp_path / "deep", files, workspace=tmp_path / workspace)
    assert [run.src.file for run in revision.plan.body] == [f"{bundle}steps.py", "lib/shared.py"]
    assert set(revision.files) == {*(bundle + name for name in files), "lib/shared.py"}
    assert revision.bundle == bundle.rstrip("/")


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        ('["t/*.html"]', ["b/t/a.html"]),
        ('["t/**/*.html"]', ["b/t/a.html", "b/t/sub/b.html"]),
        ('["t/**"]', ["b/t/a.html", "b/t/c.txt", "b/t/sub/b.html"]),
        ('"t"', ["b/t/a.html", "b/t/c.txt", "b/t/sub/b.html"]),
        ('["."]', ["b/steps.py", "b/t/a.html", "b/t/c.txt", "b/t/sub/b.html"]),
        ('["t/.env" "vfs://@/*.csv"]', ["b/t/.env", "rates.csv"]),
    ],
)
def test_include_names_files_and_passes_over_hidden_ones(tmp_path, include, expected):
    names = ["a.html", "c.txt", "sub/b.html", ".env", ".git/x.html", "__pycache__/x.pyc"]
    write(tmp_path, {"rates.csv": "", **{f"b/t/{name}": "" for name in names}})
    (tmp_path / "b/t/sub/loop").symlink_to("loop")
    revision = revision_of(tmp_path, flow(attributes=f"include = {include}"))
    assert sorted(revision.files.keys() - {"b/manifest.xnl"}) == expected


@pytest.mark.parametrize(
    ("link", "files"),
    [
        ("linked.py", flow('<Run #r { src = "vfs://./linked.py#f" }>')),
        ("linked.py", {"manifest.xnl": RUN, "steps.py": "from linked import f"}),
        ("linked.txt", flow(attributes='include = ["*.txt"]')),
        ("config.xnl", flow()),
    ],
)
def test_a_symlink_out_of_the_root_is_refused(tmp_path, link, files):
    write(tmp_path, {"outside": STEPS, "workspace/b/steps.py": ""})
    (tmp_path / "workspace/b" / link).symlink_to(tmp_path / "outside")
    assert codes(load_bundle(tmp_path / "workspace", files)[0]) == ["path-outside-root"]


def test_a_symlink_within_the_root_is_frozen_under_its_own_name(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/linked.py").symlink_to("steps.py")
    revision = revision_of(tmp_path, flow('<Run #r { src = "vfs://./linked.py#f" }>'))
    assert revision.files["b/linked.py"] == STEPS.encode()


def test_a_revision_is_refused_just_past_its_limit(tmp_path):
    size = len(RUN) + len(STEPS)
    assert codes(load_bundle(tmp_path, RUN, limits=Limits(max_revision_bytes=size))[0]) == []
    assert codes(load_bundle(tmp_path, RUN, limits=Limits(max_revision_bytes=size - 1))[0]) == [
        "revision-too-large"
    ]


def test_an_xnl_file_past_its_limit_is_refused(tmp_path):
    assert codes(load_bundle(tmp_path, RUN, limits=Limits(max_xnl_bytes=len(RUN) - 1))[0]) == [
        "file-too-large"
    ]
