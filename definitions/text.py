"""A user's bytes as text. They are UTF-8, and no other encoding is guessed at."""

import unicodedata

SAVE_AS_UTF_8 = "Save it as UTF-8."
TYPOGRAPHIC_QUOTES = "“”‘’„«»"

# Valid UTF-8, but in no text that anyone meant to write.
_DEBRIS = {
    "\0": ("holds a NUL byte, as UTF-16 text does", "Save it as UTF-8, with no NUL."),
    "\x1a": ("holds a Ctrl-Z, with which Windows' copy ends a file", "Remove the Ctrl-Z, or use copy /b."),
}


class NotText(ValueError):
    """The `cause` follows the name of what was read. It quotes no text, which may be secret."""

    def __init__(self, before: str, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.line, self.column = position(before, len(before))
        self.cause = cause
        self.remedy = remedy

    def told_of(self, what: str) -> str:
        return f"{what} {self.cause} (line {self.line}, column {self.column}). {self.remedy}"


def read_text(content: bytes) -> str:
    """With no BOM, and every line end as LF. Raises NotText."""
    try:
        text = _with_lf(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        before = _with_lf(error.object[: error.start].decode())
        cause = f"is not UTF-8: it has the byte 0x{error.object[error.start]:02X}, as UTF-16 or ANSI text may"
        raise NotText(before, cause, SAVE_AS_UTF_8) from None
    for character, (cause, remedy) in _DEBRIS.items():
        if character in text:
            raise NotText(text.partition(character)[0], cause, remedy)
    return text


def position(text: str, offset: int) -> tuple[int, int]:
    """The line and the column, from 1."""
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def name_of(character: str) -> str:
    """For one that may be invisible, or look like another."""
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
