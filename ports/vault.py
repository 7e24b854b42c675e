"""The secrets that credentials refer to: a file for each, in a folder for each Project."""

from pathlib import Path
from typing import NamedTuple

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.lookalikes import lookalike_remedy
from ctrlflow.definitions.text import NotText, read_text

SHORTEST = 8  # a shorter one would be found by chance in what a step returns
_LONGEST = 64 * 1024
_MOST_BYTES = 5 * _LONGEST


class Vault(NamedTuple):
    folder: Path = Path("secrets")

    def read(self, project: str, name: str) -> str:
        """Afresh, so that a value is changed by writing its file."""
        file = self.folder / project / name
        remedy = f"Write its value to {file} for every worker."
        try:
            with file.open("rb") as opened:
                content = opened.read(_MOST_BYTES + 1)
            value = read_text(content).rstrip("\n") if len(content) <= _MOST_BYTES else ""
            if not SHORTEST <= len(value) <= _LONGEST:
                cause = f"It is not {SHORTEST} to {_LONGEST:,} characters long"
            elif value != value.strip():  # only its owner knows whether the blank is part of it
                cause = "It begins or ends with a blank, such as cmd.exe's echo leaves before a >"
            else:
                return value
        except OSError as error:
            cause, remedy = str(error.strerror), lookalike_remedy(file) or remedy
        except NotText as error:
            cause = f"It is not plain text in UTF-8. {error.remedy[:-1]}"
        raise CtrlflowError("secret-unavailable", f"The secret {name} cannot be used: {cause}. {remedy}")
