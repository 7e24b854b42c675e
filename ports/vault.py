"""The secrets that credentials refer to: a file for each, in a folder for each Project."""

from pathlib import Path
from typing import NamedTuple

from ctrlflow.definitions.errors import CtrlflowError

SHORTEST = 8  # a shorter one would be found by chance in what a step returns
_LONGEST = 64 * 1024


class Vault(NamedTuple):
    folder: Path = Path("secrets")

    def read(self, project: str, name: str) -> str:
        """Afresh, so that a value is changed by writing its file."""
        try:
            with (self.folder / project / name).open(encoding="utf-8-sig") as file:
                value = file.read(_LONGEST + 1).rstrip("\n")
            if SHORTEST <= len(value) <= _LONGEST:
                return value
            cause = f"It is not {SHORTEST} to {_LONGEST:,} characters long"
        except OSError as error:
            cause = str(error.strerror)
        except UnicodeError:
            cause = "It is not text in UTF-8"
        raise CtrlflowError(
            "secret-unavailable",
            f"The secret {name} cannot be used: {cause}. Write its value to {self.folder / project / name} "
            "for every worker.",
        )
