"""What the grammar ignores between two tokens: comments, and how far apart things stand."""

import re
from enum import IntEnum
from typing import NamedTuple

_SPACE_AND_COMMENT = re.compile(r"(\s*+)(<!--.*?-->)?", re.DOTALL)


class Distance(IntEnum):
    SAME_LINE = 0
    NEXT_LINE = 1
    BLANK_LINE = 2


class Comment(NamedTuple):
    distance: Distance  # from what precedes it
    text: str


class Gap(NamedTuple):
    comments: tuple[Comment, ...]
    distance: Distance  # of the next token from the last comment, or else from the token before

    def flat(self, space: str) -> str | None:
        """The gap within one line, which is `space` if it has no comment. None if it spans lines."""
        if not self.comments:
            return space
        if self.distance or any(distance or "\n" in text for distance, text in self.comments):
            return None
        return f" {' '.join(comment.text for comment in self.comments)} "


_PLAIN = [Gap((), distance) for distance in Distance]


class Cursor:
    """Follows a parsed text, token by token."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset = 0

    def gap_before(self, token: str) -> Gap:
        """Moves past the token."""
        comments = []
        while True:
            found = _SPACE_AND_COMMENT.match(self._text, self._offset)
            assert found
            self._offset = found.end()
            plain = _PLAIN[min(found[1].count("\n"), 2)]
            if not found[2]:
                break
            comments.append(Comment(plain.distance, found[2]))
        self._offset += len(token)
        return Gap(tuple(comments), plain.distance) if comments else plain
