"""Secrets' files as editors and shells write them."""

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.vault import Vault


def read(folder, content, name="token"):
    (folder / "shop").mkdir()
    (folder / "shop" / name).write_bytes(content)
    return Vault(folder).read("shop", "token")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bom_and_line_ends_change_nothing(tmp_path, line_end):
    assert read(tmp_path, "\ufeffhunter2\né 2\n\n".replace("\n", line_end).encode()) == "hunter2\né 2"


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("hunter2!".encode("utf-16"), "token", "Save it as UTF-8"),
        ("hunter2!".encode("utf-16-le"), "token", "Save it as UTF-8"),
        ("hunter2é".encode("cp1252"), "token", "Save it as UTF-8"),
        (b"hunter2!\r\n\x1a", "token", "Ctrl-Z"),
        (b"hunter2! \r\n", "token", "ends with a blank"),
        (b"hunter2!", "token.txt", "Rename token.txt to token"),
        (b"hunter2!", "Token", "letter case"),
        pytest.param("é".encode() * 200_000, "token", "characters long", id="long"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause_and_never_its_value(tmp_path, content, name, said):
    with pytest.raises(CtrlflowError) as caught:
        read(tmp_path, content, name)
    assert (caught.value.code, said in caught.value.message) == ("secret-unavailable", True)
    assert "hunter2" not in caught.value.message
