"""How thoroughly to measure, and where."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Trial(NamedTuple):
    folder: Path
    rounds: int
    seconds: float  # for each rate
    scale: float  # of the large sizes
    entrants: Sequence[str]

    def fresh_folder(self) -> Path:
        """In place of the last one, which may be large."""
        for old in self.folder.iterdir():
            shutil.rmtree(old)
        return Path(tempfile.mkdtemp(dir=self.folder))

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))
