import os
from pathlib import Path

import pytest

from ctrlflow.definitions.loading import load
from tests.support.xnl import codes, flow, instant, places, write


def caller(name, target, scheme="work"):
    return flow(f'<CallFlow #c {{ flow = "{scheme}-ctrl-flow://{target}" }}>', name=name)


def names(loaded):
    return [revision.plan.flow for revision in loaded.revisions]


@pytest.mark.parametrize(
    ("entry", "path", "bundle"),
    [
        ("manifest.xnl", "b", "b"),
        ("manifest.xnl", "b/manifest.xnl", "b"),
        ("manifest.xnl", "b/state.def.xnl", "b"),
        ("only.xnl", "b", "b"),
        ("only.xnl", "b/only.xnl", ""),
    ],
)
def test_each_way_to_name_a_bundle_finds_its_domains(tmp_path, entry, path, bundle):
    write(tmp_path / "b", {entry: flow(), "state.def.xnl": '<StateDef #s { n = "number" }>'})
    loaded = load([tmp_path / path])
    [revision] = loaded.revisions
    assert (loaded.main, loaded.diagnostics) == ("t.Flow", [])
    assert (revision.bundle, list(revision.plan.state)) == (bundle, ["n"])


def test_a_folder_is_walked_down_to_bundles_and_loose_files(tmp_path):
    skipped = dict.fromkeys(
        (".git/x.xnl", "node_modules/x.xnl", "env/x.xnl", "env/pyvenv.cfg", "._a.xnl"), "?"
    )
    flows = {"a.xnl": "t.A", "b.xnl": "t.B", "deep/er/manifest.xnl": "t.C", "deep/er/more/d.xnl": "t.D"}
    write(tmp_path / "top", {**skipped, **{file: flow(name=name) for file, name in flows.items()}})
    write(tmp_path, {"above.xnl": "?"})
    for name, target in {"up": "..", "above": "../..", "self": "self"}.items():
        (tmp_path / "top/deep" / name).symlink_to(target)
    loaded = load([tmp_path / "top", tmp_path / "top/a.xnl"])
    assert (loaded.diagnostics, loaded.main) == ([], None)
    assert names(loaded) == loaded.given == list(flows.values())


def test_the_manifest_is_the_main_flow_among_others(tmp_path):
    write(tmp_path, {"a.xnl": flow(name="t.A"), "manifest.xnl": caller("t.Main", "t.A")})
    loaded = load([tmp_path])
    assert (loaded.main, loaded.given) == ("t.Main", ["t.Main", "t.A"])


def test_files_that_cannot_be_read_do_not_stop_the_walk(tmp_path):
    write(tmp_path, {"good.xnl": flow()})
    (tmp_path / "dangling.xnl").symlink_to("nowhere")
    (tmp_path / "loop.xnl").symlink_to("loop.xnl")
    os.mkfifo(tmp_path / "pipe.xnl")
    loaded = load([tmp_path])
    assert (names(loaded), codes(loaded)) == (["t.Flow"], ["unreadable-file"] * 3)


def test_a_path_that_gives_no_flow_is_an_error(tmp_path):
    assert codes(load([tmp_path / "absent"])) == ["path-not-found"]
    assert codes(load([tmp_path])) == ["profile-root-missing"]
    assert codes(load([tmp_path], workspace=tmp_path / "absent")) == ["path-not-found"]
    write(tmp_path, {"tree.xnl": "<Tree>"})
    assert codes(load([tmp_path])) == codes(load([tmp_path / "tree.xnl"])) == ["legacy-syntax"]


@pytest.mark.parametrize("path", [".", "a.xnl"])
def test_a_domain_file_among_loose_flows_is_not_passed_over_in_silence(tmp_path, path):
    marked = write(
        tmp_path, {"a.xnl": flow(name="t.A"), "b.xnl": flow(name="t.B"), "config.xnl": "‸<Config>"}
    )
    loaded = load([tmp_path / path])
    assert (codes(loaded), places(loaded), loaded.errors) == (["unused-domain-file"], marked, [])


def test_one_name_defined_twice_is_an_error(tmp_path):
    marked = write(tmp_path, {"a.xnl": flow(), "b.xnl": "‸" + flow()})
    loaded = load([tmp_path])
    assert (codes(loaded), places(loaded), loaded.revisions) == (["duplicate-flow"], marked, [])
    assert "a.xnl:1:1" in loaded.errors[0].message


def test_a_broken_flow_does_not_hold_back_the_others(tmp_path):
    write(tmp_path, {"a.xnl": flow("<Run #r>", name="t.A"), "b.xnl": flow(name="t.B")})
    loaded = load([tmp_path])
    assert (loaded.given, names(loaded)) == (["t.A", "t.B"], ["t.B"])


def test_called_flows_are_found_beside_the_bundle_and_others_are_left_alone(tmp_path):
    write(
        tmp_path,
        {
            "a/manifest.xnl": caller("t.A", "t.B"),
            "b/manifest.xnl": "\ufeff<!-- <Old #t.Old> -->\n" + caller("t.B", "t.C"),
            "c.xnl": caller("t.C", "t.A"),
            "broken/manifest.xnl": "<WorkCtrlFlow #t.Broken ,",
            "broken/tree.xnl": "",
            "unrelated.xnl": flow(name="t.Unrelated"),
        },
    )
    loaded = load([tmp_path / "a"], deployed={"t.B": "InstantCtrlFlow"})
    assert (names(loaded), loaded.given, loaded.diagnostics) == (["t.A", "t.B", "t.C"], ["t.A"], [])


def test_the_search_beside_a_bundle_is_shallow(tmp_path):
    write(
        tmp_path,
        {"w/a.xnl": caller("t.A", "t.B"), "w/x/y/b.xnl": flow(name="t.B"), "b.xnl": flow(name="t.B")},
    )
    assert codes(load([tmp_path / "w/a.xnl"])) == ["flow-not-found"]


def test_the_given_paths_come_before_what_lies_beside(tmp_path):
    write(
        tmp_path,
        {"w/a.xnl": caller("t.A", "t.B"), "w/b.xnl": instant(name="t.B"), "x/b.xnl": flow(name="t.B")},
    )
    assert codes(load([tmp_path / "w/a.xnl"])) == ["invalid-flow-ref"]
    assert codes(load([tmp_path / "w/a.xnl", tmp_path / "x"])) == []


def test_two_candidates_beside_a_bundle_are_not_guessed_between(tmp_path):
    write(
        tmp_path, {"a.xnl": caller("t.A", "t.B"), "b/b.xnl": flow(name="t.B"), "copy/b.xnl": flow(name="t.B")}
    )
    assert codes(load([tmp_path / "a.xnl"])) == ["duplicate-flow"]


def test_a_problem_in_a_called_flow_is_reported(tmp_path):
    marked = write(tmp_path, {"a.xnl": caller("t.A", "t.B"), "b.xnl": flow("‸:", name="t.B")})
    loaded = load([tmp_path / "a.xnl"])
    assert (codes(loaded), places(loaded)) == (["parse-error"], marked)


@pytest.mark.parametrize(
    ("profile", "expected"), [("WorkCtrlFlow", []), ("InstantCtrlFlow", ["invalid-flow-ref"])]
)
def test_a_call_is_checked_against_a_deployed_flow(tmp_path, profile, expected):
    write(tmp_path, {"a.xnl": caller("t.A", "t.B")})
    assert codes(load([tmp_path / "a.xnl"], deployed={"t.B": profile})) == expected


def test_files_are_named_as_the_user_named_them(tmp_path, monkeypatch):
    write(tmp_path, {"a/manifest.xnl": caller("t.A", "t.B") + "<X>", "b/manifest.xnl": flow("1", name="t.B")})
    monkeypatch.chdir(tmp_path / "a")
    assert [d.file for d in load([Path()]).diagnostics] == ["../b/manifest.xnl", "manifest.xnl"]
