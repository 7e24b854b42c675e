"""A file's bytes to its formatted bytes, which are given out only if they mean the same."""

from codecs import BOM_UTF8

from ctrlflow.definitions.diagnostics import Report, Source
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.xnl.formatting.meaning import meaning_of
from ctrlflow.definitions.xnl.formatting.printer import print_file
from ctrlflow.definitions.xnl.formatting.shapes import shapes_of
from ctrlflow.definitions.xnl.parser import parse, parse_with_tree


def format_xnl(file: str, content: bytes, limits: Limits, report: Report) -> bytes | None:
    """None if it cannot be formatted, and then `report` says why."""
    try:
        return _format(file, content, limits, report)
    except CtrlflowError as error:
        report.refusal(Source(file).at(), error.code, error)
    except RecursionError:  # only when a limit has been raised past what Python's stack holds
        message = f"This is nested deeper than Python can follow, whatever {setting('max_xnl_depth')} allows"
        report.error(Source(file).at(), "nesting-too-deep", message, "Move a part into a flow of its own.")
    return None


def _format(file: str, content: bytes, limits: Limits, report: Report) -> bytes | None:
    own = Report()
    parsed = parse_with_tree(file, content, limits, own)
    report.diagnostics += own.diagnostics
    if parsed is None or own.failed:
        return None
    text = print_file(*shapes_of(parsed.source.text, parsed.tree))
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    formatted = mark + text.encode().replace(b"\n", _line_end(content))
    if formatted == content:
        return content
    if len(formatted) > limits.max_xnl_bytes:
        raise CtrlflowError(
            "file-too-large",
            f"Once formatted, the file would be larger than {limits.max_xnl_bytes:,} bytes. "
            f"Split the flow, or raise {setting('max_xnl_bytes')}.",
        )
    meant = list(map(meaning_of, parsed.elements))
    del parsed  # its trees are many times the file's size
    elements = parse(file, formatted, limits, own)
    if elements is None or own.failed or list(map(meaning_of, elements)) != meant:
        raise CtrlflowError(
            "internal-error",
            "Formatting would change what the file means, so it is left as it is. "
            "Please report it, with the file.",
        )
    return formatted


def _line_end(content: bytes) -> bytes:
    """The one that the file has most of."""
    both = content.count(b"\r\n")
    counts = {b"\n": content.count(b"\n") - both, b"\r\n": both, b"\r": content.count(b"\r") - both}
    return max(counts, key=counts.__getitem__)
