"""Settings as env files, Docker, systemd and cmd.exe deliver them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.settings import read_settings
from ctrlflow.ops.wiring import sqlite_path

CLEAN = {
    "DATA": "~/my données",
    "STORE": "sqlite:///~/flows.sqlite",
    "NATS": "nats://127.0.0.1:1",
    "PREFIX": "shop",
    "AI_API_KEY": "sk-hunter2",
    "LEASE": "7.5",
    "MAX_ITEMS": "500",
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": "/home/ana"})


def read(**variables):
    os.environ |= {f"CTRLFLOW_{name}": value for name, value in variables.items()}
    return read_settings({})


@pytest.mark.parametrize("form", ["{}", "{}\r", " {} ", "{}\u00a0", '"{}"\r', "'{}'", "\ufeff{}\r\n"])
def test_what_is_left_around_a_value_changes_nothing(form):
    settings = read(**{name: form.format(value) for name, value in CLEAN.items()})
    assert (settings.data, sqlite_path(settings)) == (
        Path("/home/ana/my données"),
        Path("/home/ana/flows.sqlite"),
    )
    assert (settings.nats, settings.ai.api_key) == ("nats://127.0.0.1:1", "sk-hunter2")
    assert (settings.subjects.prefix, settings.timing.lease_s, settings.limits.max_items) == (
        "shop",
        7.5,
        500,
    )


@pytest.mark.parametrize("empty", ["", "\r", '""'])
def test_an_empty_variable_is_unset(empty):
    settings = read(**dict.fromkeys(CLEAN, empty))
    assert (settings.data.name, settings.store, settings.nats) == (".ctrlflow", None, None)
    assert (settings.timing.lease_s, settings.limits.max_items) == (20, 1_000_000)


@pytest.mark.parametrize("name", ["\ufeffCTRLFLOW_DATA", "CTRLFLOW_DATA "])
def test_what_is_left_around_a_name_changes_nothing(name):
    os.environ[name] = "/srv/flows"
    assert read().data == Path("/srv/flows")


def test_a_bom_changes_nothing_in_a_locale_that_cannot_spell_it():
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    code = "from ctrlflow.definitions.environment import read_variable as read; print(read('A'), read('B'))"
    given = ascii_only | {"\ufeffA": "\ufeffshop"}
    assert subprocess.check_output([sys.executable, "-c", code], env=given) == b"shop None\n"


def test_an_option_is_read_as_its_variable_is():
    settings = read_settings({"data": "/srv/flows\r", "nats": "\ufeffnats://127.0.0.1:1\r"})
    assert (settings.data, settings.nats) == (Path("/srv/flows"), "nats://127.0.0.1:1")


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("DATA", "“/srv/flows”", "typographic"),
        ("DATA", '"/srv/flows', "not matched"),
        ("DATA", '"/srv/flows" # the big disk', "comment"),
        ("DATA", "/srv/flows\r\n\x1a", "control character"),
        ("DATA", "/srv/donn\udce9es", "saved as ANSI"),
        ("DATA", "$HOME/flows", "$HOME, which nothing has expanded"),
        ("SECRETS", "%APPDATA%/secrets", "%APPDATA%, which nothing has expanded"),
        ("DATA", "~nobody-at-all/flows", "nobody's home folder"),
        ("NATS", "nats://ana:hunter2@127.0.0.1\nnats://127.0.0.2", "one line"),
        ("LEASE", "1,5", "1.5"),
        ("MAX_ITEMS", "1,000", "no unit or separator"),
        pytest.param("MAX_ITEMS", "9" * 5000, "18 digits", id="long number"),
    ],
)
def test_a_doubtful_value_is_refused_by_its_name_and_shows_no_secret(name, value, said):
    with pytest.raises(CtrlflowError) as caught:
        read(**{name: value})
    assert caught.value.code == "invalid-setting"
    assert caught.value.message.startswith(f"CTRLFLOW_{name} ") and said in caught.value.message
    assert "hunter2" not in caught.value.message
