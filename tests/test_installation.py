"""What users install. This needs the package index, as they do."""

import json
import re
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.support.pages import ROOT, environment

LAYERS = ("actors", "definitions", "ops", "ports")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_as_the_dockerfile_does(target):
    target.mkdir()
    for line in re.findall(
        r"^COPY ([^-].*) \S+$", (ROOT / "ops/deploy/Dockerfile").read_text(), re.MULTILINE
    ):
        for name in line.split():
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, target / name, True, shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, target)


@pytest.mark.timeout(600)
def test_a_wheel_built_from_the_sdist_runs_the_order_example_outside_the_checkout(tmp_path):
    source, home, programs = tmp_path / "source", tmp_path / "home", tmp_path / "venv/bin"
    copy_as_the_dockerfile_does(source)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path.relative_to(source) for layer in LAYERS for path in (source / layer).rglob("*.*"))
    needed = {f"ctrlflow/{file}" for file in files if not file.is_relative_to("ops/deploy")}
    assert needed - packed == set()
    assert {name.partition("/")[0] for name in packed} == {"ctrlflow"}
    shutil.rmtree(source)

    venv.create(programs.parent, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-compile", wheel)
    shutil.copytree(ROOT / "examples", home / "examples")
    as_a_user = {"cwd": home, "env": environment(programs)}
    for _ in range(2):
        assert '"shipped"' in run("examples/order/run.sh", **as_a_user)
    runs = json.loads(run(programs / "ctrlflow", "list", "--flow", "shop.Fulfil", "--json", **as_a_user))
    assert [each["status"] for each in runs["runs"]] == ["completed"] * 2
