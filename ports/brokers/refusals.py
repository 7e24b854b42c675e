"""What both adapters refuse, in the same words. NATS would close the connection on most of it."""

import re

import msgspec

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import MIB, Limits, setting
from ctrlflow.ports.broker import NoResponders

# A NATS control line is 4096 bytes, and also holds a reply subject and two sizes.
MAX_SUBJECT_BYTES = 3600
# NATS counts headers as payload, and adds its own to a message that crosses accounts.
HEADER_ROOM = 4096

_PATTERN = re.compile(r"(?:(?:[^.*>]+|\*)\.)*(?:[^.*>]+|\*|>)")


def check_message(subject: str, data: bytes, max_payload: int) -> None:
    if len(data) > max_payload:
        raise CtrlflowError(
            "value-too-large",
            f"The message for {subject[:100]} is {len(data):,} bytes, and the broker takes {max_payload:,}. "
            "Send a reference to the data, or raise max_payload on the NATS server.",
        )
    check_subject(subject)


def check_subject(subject: str) -> None:
    if not subject or " " in subject or not subject.isprintable():
        raise CtrlflowError(
            "invalid-subject",
            f"The subject {subject[:100]!r} is empty, unprintable or has a space. Percent-encode it.",
        )
    if len(subject) > MAX_SUBJECT_BYTES // 4 and len(subject.encode()) > MAX_SUBJECT_BYTES:
        raise CtrlflowError(
            "invalid-subject",
            f"The subject {subject[:100]}… is longer than {MAX_SUBJECT_BYTES} bytes. Use a shorter id.",
        )


def check_pattern(pattern: str) -> None:
    check_subject(pattern)
    if not _PATTERN.fullmatch(pattern):
        raise CtrlflowError(
            "invalid-subject",
            f"Cannot subscribe to {pattern[:100]!r}. Use dotted words, * for any one, and > only at the end.",
        )


def max_body(limits: Limits) -> int:
    """The most bytes in a request or reply: a revision in base64, or a value, and the JSON around it."""
    return max(limits.max_revision_bytes * 4 // 3, limits.max_value_bytes) + MIB


def body_too_large(what: str, size: int, limits: Limits) -> CtrlflowError:
    return CtrlflowError(
        "value-too-large",
        f"The {what} is {size:,} bytes, and the limit is {max_body(limits):,}. "
        f"Send or ask for less at a time, or raise {setting('max_revision_bytes')}.",
    )


def ingress_full() -> CtrlflowError:
    return CtrlflowError(
        "ingress-full",
        "The ingress stream is full, so the message was not taken. Send it again once the workers "
        f"have caught up, or raise {setting('max_ingress_messages')} or {setting('max_ingress_bytes')} "
        "on them.",
    )


def no_ingress(subject: str) -> NoResponders:
    return NoResponders(
        f"No stream takes {subject[:100]}, as no worker has run on this broker with this prefix. "
        "Start one with `ctrlflow serve`, or check --nats and --prefix."
    )


def no_server(subject: str) -> NoResponders:
    return NoResponders(
        f"No worker answers {subject[:100]}. Start one with `ctrlflow serve`, or check --nats and --prefix."
    )


def as_reply(error: CtrlflowError) -> bytes:
    return msgspec.json.encode({"error": {"code": error.code, "message": error.message}})
