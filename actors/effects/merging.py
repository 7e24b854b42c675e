"""How a call's fields and body go into an entity that exists."""

import re
from collections.abc import Mapping
from typing import Any

_MARKER_LIKE = re.compile(r"<(?=!--\s*wf\s*:)", re.IGNORECASE)
_UNSAFE_IN_MARKER = re.compile(r"[<>%]")
# Other scopes merge under the same name, and must not replace the block of the one that made it.
_OWN = "own-"


def defused(text: str) -> str:
    """With nothing in it that could begin or end a block."""
    return _MARKER_LIKE.sub("&lt;", text)


def filled(fields: Mapping[str, Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Only the empty fields take what is offered. 0 and false are not empty."""
    return {
        **fields,
        **{name: value for name, value in offered.items() if fields.get(name) in (None, "", [], {})},
    }


def with_block(body: str | None, name: str, content: str, whose: str = "") -> str:
    """In place of the block of that name, or else after all the rest."""
    begin, end = _markers(name, whose)
    block, text = f"{begin}\n{defused(content)}\n{end}", body or ""
    if span := _block_in(text, name, whose):
        return text[: span[0]] + block + text[span[1] :]
    return f"{text}\n\n{block}" if text else block


def with_own_text(body: str | None, name: str, before: str | None, content: str) -> str:
    """In place of the paragraphs that this site wrote before. If a person has changed those, theirs stay."""
    text, content = body or "", defused(content)
    if content == before:
        return text
    if _block_in(text, name, _OWN):
        return with_block(text, name, content, _OWN)
    if text.strip() in ("", (before or "").strip()):
        return content
    if before and text.startswith((f"{before}\n\n", f"{before}\r\n\r\n")):
        return content + text[len(before) :]
    if before and text.endswith((f"\n\n{before}", f"\n\r\n{before}")):
        return text[: -len(before)] + content
    if before is None and text.startswith("<!-- wf:"):
        return f"{content}\n\n{text}"
    return with_block(text, name, content, _OWN)


def _markers(name: str, whose: str) -> tuple[str, str]:
    safe = _UNSAFE_IN_MARKER.sub(lambda found: f"%{ord(found[0]):02X}", name)
    return f"<!-- wf:{safe} {whose}begin -->", f"<!-- wf:{safe} {whose}end -->"


def _block_in(text: str, name: str, whose: str) -> tuple[int, int] | None:
    """The last begin before an end, so that a marker which a person has left alone takes in no text."""
    begin, end = _markers(name, whose)
    last_end = text.rfind(end)
    if last_end < 0 or (start := text.rfind(begin, 0, last_end)) < 0:
        return None
    return start, text.index(end, start) + len(end)
