import errno
import io
import os
import subprocess
import sys

from tests.support.xnl import write

UNTIDY, TIDY = "<A[<B>]>", "<A [\n  <B>\n]>\n"


def contents(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


async def test_every_xnl_file_of_the_users_own_is_formatted(embedded, tmp_path):
    own = {"b/config.xnl": UNTIDY, "b/manifest.xnl": UNTIDY, "b/steps/a/step.XNL": "<Step  #a>"}
    others = dict.fromkeys(["b/.a.xnl", "b/.git/a.xnl", "b/node_modules/a.xnl", "b/a.txt"], UNTIDY)
    write(tmp_path, {**own, **others, "b/tidy.xnl": TIDY})
    os.utime("b/tidy.xnl", (1, 1))
    checked = await embedded("fmt", "--check", "b", "b/config.xnl")
    changed = ["b/manifest.xnl", "b/config.xnl", "b/steps/a/step.XNL"]
    assert checked.json == {"changed": changed, "unchanged": ["b/tidy.xnl"], "failed": [], "diagnostics": []}
    assert (checked.code, contents(tmp_path)) == (1, {**own, **others, "b/tidy.xnl": TIDY})

    told = "".join(f"Formatted {file}\n" for file in changed) + "3 files changed, 1 unchanged.\n"
    assert await embedded.text("fmt", "b") == (0, told, "")
    tidy = dict.fromkeys([*own, "b/tidy.xnl"], TIDY) | {"b/steps/a/step.XNL": "<Step #a>\n"}
    assert contents(tmp_path) == tidy | others
    assert os.stat("b/tidy.xnl").st_mtime == 1
    assert (await embedded("fmt", "--check", "b")).code == 0


async def test_what_cannot_be_formatted_is_reported_and_stops_no_other(embedded, tmp_path):
    write(tmp_path, {"b/bad.xnl": "<A [1, 2]>", "b/good.xnl": UNTIDY})
    os.mkfifo("b/pipe.xnl")
    ended = await embedded("fmt", "b", "nowhere")
    assert (ended.code, ended.json["failed"]) == (1, ["b/bad.xnl", "b/pipe.xnl"])
    assert [each["code"] for each in ended.json["diagnostics"]] == [
        "path-not-found",
        "parse-error",
        "unreadable-file",
    ]
    assert contents(tmp_path) == {"b/bad.xnl": "<A [1, 2]>", "b/good.xnl": TIDY}
    told = (await embedded.text("fmt", "b/bad.xnl")).stdout
    assert told.startswith("b/bad.xnl:1:6: parse-error: XNL has no commas\n    1 | <A [1, 2]>\n")


async def test_a_link_stays_a_link_and_the_file_keeps_its_permissions(embedded, tmp_path):
    write(tmp_path, {"elsewhere/real.xnl": UNTIDY})
    real = tmp_path / "elsewhere/real.xnl"
    real.chmod(0o654)
    os.utime(real, (1, 1))
    os.symlink("elsewhere/real.xnl", "link.xnl")
    assert (await embedded("fmt", ".")).json["changed"] == ["link.xnl"]
    assert (os.readlink("link.xnl"), real.read_text()) == ("elsewhere/real.xnl", TIDY)
    assert real.stat().st_mode & 0o777 == 0o654
    assert real.stat().st_mtime > 1


async def test_a_full_disk_leaves_the_file_whole_and_nothing_beside_it(embedded, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(tmp_path, {"a.xnl": UNTIDY})
    monkeypatch.setattr(os, "fsync", full)
    ended = await embedded.text("fmt", "a.xnl")
    assert ended.stdout.startswith("a.xnl:1:1: unwritable-file: This cannot be written: No space left")
    assert (ended.code, contents(tmp_path)) == (1, {"a.xnl": UNTIDY})


async def test_stdin_with_each_option_and_with_a_mistake(embedded, monkeypatch):
    async def piped(text, *words):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return await embedded.text("fmt", "-", *words)

    assert (await piped(UNTIDY, "--json")).json["text"] == TIDY
    assert await piped(UNTIDY, "--check") == (
        1,
        "Would format <stdin>\n1 file would change, 0 unchanged.\n",
        "",
    )
    code, stdout, stderr = await piped("<A")
    assert (code, stdout, stderr.partition(": <")[0]) == (1, "", "<stdin>:1:1: parse-error")
    assert (await piped(UNTIDY, "a.xnl", "--json")).refusal == (2, "usage")


def test_a_pipe_gets_every_byte_as_it_is_and_no_engine_is_imported():
    command = [sys.executable, "-X", "importtime", "-m", "ctrlflow", "fmt", "-"]
    given = '\ufeff<A{a="\x1b\u202e é"}>\r\n'.encode()
    ended = subprocess.run(
        command, input=given, capture_output=True, check=True, env={**os.environ, "LC_ALL": "C"}
    )
    assert ended.stdout == '\ufeff<A { a = "\x1b\u202e é" }>\r\n'.encode()
    assert b"asyncio" not in ended.stderr
