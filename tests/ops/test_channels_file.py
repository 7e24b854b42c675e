"""The channels file, as people write and mis-write it."""

from contextlib import ExitStack

import pytest

from ctrlflow import Engine
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ops.channels_file import open_channels
from ctrlflow.ports.channel import Channel
from tests.support.nats import refusal

URL = "json://ana:hunter2@127.0.0.1/hook"
TO = 'recipients = ["ana"]'


def read(folder, text):
    (file := folder / "channels.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with ExitStack() as stack:
        channels = open_channels(file, False, stack)
    return channels and channels.by_name


def test_a_file_from_windows_with_comments_and_an_address_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_URL", f'"{URL}"\r')
    text = """\ufeff# Who hears of what
        [ana-mail]
        url = "mailto://127.0.0.1?from=flows@example.com&to=ana@example.com,bo@example.com"
        recipients = ["ana", "user:bo"]

        ["the desk's room"]
        url_env = "DESK_URL"
        recipients = ["group:desk"]
        on_unknown = "resend"
    """
    assert read(tmp_path, text.replace("\n", "\r\n")) == {
        "ana-mail": Channel(("user:ana", "user:bo"), "ask"),
        "the desk's room": Channel(("group:desk",), "resend"),
    }


@pytest.mark.parametrize("name", ["Channels.toml", "channels.toml.txt"])
def test_a_file_with_nearly_the_default_name_is_not_passed_over(tmp_path, name):
    (tmp_path / name).touch()
    with ExitStack() as stack, pytest.raises(CtrlflowError, match=f"Rename {name} to channels.toml"):
        open_channels(tmp_path / "channels.toml", False, stack)


async def test_the_default_file_may_be_missing_or_empty_but_one_that_is_named_must_be_there(tmp_path):
    with ExitStack() as stack:
        assert open_channels(tmp_path / "none.toml", False, stack) is None
    assert read(tmp_path, "# none yet") == {}
    for named in (tmp_path / "none.toml", tmp_path):
        error = await refusal(Engine(data=tmp_path / "data", channels=named).__aenter__())
        assert (error.code, f"Cannot read {named}" in error.message) == ("invalid-setting", True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"[a]\nurl = {URL}\n{TO}", "line 2"),
        (f'[a]\nurl = "{URL}"\n{TO}'.encode("utf-16"), "Save it as UTF-8"),
        (f'[a]\nurl = "{URL}"\n{TO}\n\x1a', "Ctrl-Z"),
        (f"[a]\nurl = “{URL}”\n{TO}", "typographic quote"),
        (f'[a]\nurl =\u00a0"{URL}"\n{TO}', "NO-BREAK SPACE"),
        (f'[a]\nurl = "{URL}"\n{TO}\n[a]', "twice"),
        (f'url = "{URL}"\n{TO}', "Expected `object`"),
        (f'[channels.a]\nurl = "{URL}"\n{TO}', "unknown field `a`"),
        (f'[""]\nurl = "{URL}"\n{TO}', "Name it with 1 to 200 characters"),
        (f'["{URL}"]\n{TO}', "has an address for its name"),
        (f'[a]\nurl = "{URL}"', "`recipients`"),
        (f'[a]\nurl = "{URL}"\nrecipients = []', "recipients"),
        (f'[a]\nurl = "{URL}"\nrecipients = "ana"', "Expected `array`"),
        (f'[a]\nurl = "{URL}"\n{TO}\non_unknown = "retry"', "ask, resend or skip"),
        (f'[a]\nurl = "{URL}"\n{TO}\nonUnknown = "skip"', "unknown field `onUnknown`"),
        (f"[a]\n{TO}", "either url or url_env"),
        (f'[a]\nurl = "{URL}"\nurl_env = "X"\n{TO}', "either url or url_env"),
        (f'[a]\nurl = ""\n{TO}', "Set its url"),
        (f'[a]\nurl_env = "UNSET_URL"\n{TO}', "Set UNSET_URL"),
        (f'[a]\nurl_env = "{URL}"\n{TO}', "the name of a variable"),
        (f'[a]\nurl_env = "$DESK_URL"\n{TO}', "the name of a variable"),
        (f'[a]\nurl = "ana@example.com"\n{TO}', "not one address"),
        (f'[a]\nurl = "jsno://ana:hunter2@127.0.0.1"\n{TO}', "not one address"),
        (f'[a]\nurl = "json://ana:hunter2@[127.0.0.1"\n{TO}', "not one address"),
        (f'[a]\nurl = "{URL} {URL}2"\n{TO}', "not one address"),
        (f'[a]\nurl = "{URL} jsno://127.0.0.1"\n{TO}', "not one address"),
        (f'[a]\nurl = "{URL}?retry=2"\n{TO}', 'on_unknown = "resend"'),
        (f'[a]\nurl = "{URL}?optional=yes"\n{TO}', "pass for delivered"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_never_with_the_address(tmp_path, text, said):
    with pytest.raises(CtrlflowError) as caught:
        read(tmp_path, text)
    assert caught.value.code == "invalid-setting"
    assert said in caught.value.message and "channels.toml" in caught.value.message
    assert "hunter2" not in caught.value.message
