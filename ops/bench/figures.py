"""What the benchmark reports."""

import statistics
from collections.abc import Sequence

import msgspec


class Figure(msgspec.Struct):
    name: str
    unit: str
    samples: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        spread = f"  ({_round(min(self.samples))} to {_round(max(self.samples))})"
        return f"{self.name:<74}{_round(self.median):>9} {self.unit}{spread * (len(self.samples) > 1)}"


def ratio(name: str, over: Figure, under: Figure) -> Figure:
    """Round by round, since a round's samples were taken closest in time."""
    return Figure(name, "x", [a / b for a, b in zip(over.samples, under.samples, strict=True)])


def _round(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
