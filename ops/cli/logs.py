"""Logs go to stderr: as lines for people, or with --json as one JSON object to a line."""

import logging

import structlog
from structlog.typing import EventDict

from ctrlflow.definitions.environment import read_variable
from ctrlflow.ops.cli.command import WrongUsage
from ctrlflow.ops.cli.options import LOG_LEVELS
from ctrlflow.ops.cli.output import Output, one_line


def log_to(out: Output, level: str | None) -> None:
    level = level or (read_variable("CTRLFLOW_LOG_LEVEL") or "info").lower()
    if level not in LOG_LEVELS:
        raise WrongUsage(f"CTRLFLOW_LOG_LEVEL is {level!r}. Use {', '.join(LOG_LEVELS)}.", "invalid-setting")
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer() if out.json else _render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: _Notes(out),
    )


class _Notes:
    def __init__(self, out: Output) -> None:
        self.debug = self.info = self.warning = self.error = self.critical = self.msg = out.note


def _render(_: object, __: str, entry: EventDict) -> str:
    head = f"{entry.pop('timestamp')[:19]}Z {entry.pop('level'):<7} {one_line(entry.pop('event', ''))}"
    trace = [f"    {line}" for line in str(entry.pop("exception", "")).splitlines()]
    fields = "".join(f" {one_line(name)}={one_line(repr(value))}" for name, value in entry.items())
    return "\n".join([head + fields, *trace])
