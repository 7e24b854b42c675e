"""`fmt`."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from ctrlflow.definitions.bundles.discovery import Finder, report_unreadable
from ctrlflow.definitions.bundles.layout import read, real
from ctrlflow.definitions.diagnostics import Report, Source
from ctrlflow.definitions.limits import Limits, read_limits
from ctrlflow.definitions.xnl.formatting.formatter import format_xnl
from ctrlflow.ops.cli.command import FINE, REFUSED, Argument, WrongUsage, command
from ctrlflow.ops.cli.options import filled
from ctrlflow.ops.cli.output import Output, counted, one_line
from ctrlflow.ops.cli.rewriting import rewrite

_STDIN = "<stdin>"

Outcomes = dict[str, list[str]]  # the files that are "changed", "unchanged" and "failed"


@command(
    Argument(
        "paths", "an .xnl file, a folder of them, or - for stdin", metavar="PATH", nargs="+", type=filled
    ),
    Argument("--check", "change nothing, and exit with 1 if a file would change", action="store_true"),
)
def fmt(given: Namespace, out: Output) -> int:
    limits, report = read_limits(), Report()
    outcomes: Outcomes = {"changed": [], "unchanged": [], "failed": []}
    if "-" not in given.paths:
        for file in _files(map(Path, given.paths), report):
            name = str(file).encode(errors="backslashreplace").decode()  # it need not be UTF-8
            outcomes[_format_file(file, given.check, limits, report)].append(name)
        out.answer(_document(outcomes, report), _summary(outcomes, given.check, report))
    elif len(given.paths) > 1:
        raise WrongUsage("- stands for stdin, and goes with no other path. Give it alone.")
    else:
        content = sys.stdin.buffer.read(limits.max_xnl_bytes + 1) if sys.stdin else b""
        formatted = format_xnl(_STDIN, content, limits, report)
        outcomes[_outcome(content, formatted)].append(_STDIN)
        _answer_for_stdin(formatted, outcomes, given.check, report, out)
    return REFUSED if report.failed or (given.check and outcomes["changed"]) else FINE


def _files(paths: Iterable[Path], report: Report) -> Iterable[Path]:
    """Each once, however many paths and links lead to it."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            path.stat()
        except FileNotFoundError:
            remedy = "Give an .xnl file, or a folder that holds one."
            report.error(Source(str(path)).at(), "path-not-found", "There is no such file or folder", remedy)
            continue
        except OSError as error:
            report_unreadable(path, error, report)
            continue
        folders = Finder(report).folders(path)
        for file in (file for each in folders for file in each.xnl_files) if path.is_dir() else [path]:
            found.setdefault(real(file), file)
    return found.values()


def _format_file(file: Path, only_check: bool, limits: Limits, report: Report) -> str:
    try:
        content = read(file, limits.max_xnl_bytes)
    except OSError as error:
        report_unreadable(file, error, report)
        return "failed"
    formatted = format_xnl(str(file), content, limits, report)
    if formatted not in (None, content) and not only_check:
        try:
            rewrite(file, formatted or b"")
        except OSError as error:
            message = f"This cannot be written: {error.strerror}"
            remedy = "Check its permissions, those of its folder, and the room on the disk."
            report.error(Source(str(file)).at(), "unwritable-file", message, remedy)
            return "failed"
    return _outcome(content, formatted)


def _outcome(content: bytes, formatted: bytes | None) -> str:
    return "failed" if formatted is None else "unchanged" if formatted == content else "changed"


def _answer_for_stdin(
    formatted: bytes | None, outcomes: Outcomes, only_check: bool, report: Report, out: Output
) -> None:
    text = None if formatted is None else formatted.decode()
    if only_check:
        out.answer(_document(outcomes, report), _summary(outcomes, only_check, report))
    elif out.json:
        out.answer(_document(outcomes, report) | {"text": text}, "")
    else:
        for diagnostic in report.diagnostics:
            out.note(diagnostic.render())
        out.write(text or "")  # to the byte, since an editor saves it


def _document(outcomes: Outcomes, report: Report) -> dict[str, object]:
    return {**outcomes, "diagnostics": [diagnostic.as_json() for diagnostic in report.diagnostics]}


def _summary(outcomes: Outcomes, only_check: bool, report: Report) -> str:
    verb = "Would format" if only_check else "Formatted"
    changed, unchanged, failed = map(len, outcomes.values())
    total = (
        f"{counted(changed, 'file')} {'would change' if only_check else 'changed'}, {unchanged:,} unchanged"
    )
    return "\n".join(
        [
            *(diagnostic.render() for diagnostic in report.diagnostics),
            *(f"{verb} {one_line(file)}" for file in outcomes["changed"]),
            f"{total}, {failed:,} could not be formatted." if failed else f"{total}.",
        ]
    )
