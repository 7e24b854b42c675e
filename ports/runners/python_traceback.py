"""Tracebacks as the author of a flow wants them: their own frames, under their own files' names."""

import re
import traceback
from pathlib import Path

from ctrlflow.ports.runners.python_package import PACKAGE_PREFIX

_OUR_FILES = (f"{Path(__file__).parents[2]}/", "<frozen importlib")


def describe_error(error: BaseException, cache: Path) -> str:
    report = traceback.TracebackException.from_exception(error, lookup_lines=False, compact=True)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_OUR_FILES)]
        linked = (part.__cause__, part.__context__, *(part.exceptions or ()))
        pending += [other for other in linked if other is not None]
    private = rf"{re.escape(str(cache))}/[^/\n]+/|\b{PACKAGE_PREFIX}[\w%-]+\."
    return re.sub(private, "", "".join(report.format()))
