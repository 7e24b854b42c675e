"""What is going on inside a stored run."""

from collections.abc import Sequence

from ctrlflow.actors.run.state import Field, Header, Part, Strand


def live_strands(header: Header, parts: Sequence[Part]) -> list[Strand]:
    """Those that wait, longest first. One whose fork is gone is cancelled, and is yet to be cleared away."""
    live: dict[int, Strand] = {}  # by the number of the top frame
    forked = sorted((part for part in parts if isinstance(part, Strand)), key=lambda strand: strand.number)
    for strand in () if header.ending else (header.root, *forked):
        if strand.wait and (strand is header.root or strand.fork in live):
            live[strand.frames[-1].number] = strand
    return [strand for _, strand in sorted(live.items())]


def look_inside(header: Header, parts: Sequence[Part]) -> dict[str, object]:
    """The run's state, and the current value of each statement that is waiting or running code."""
    fields = sorted((part for part in parts if isinstance(part, Field)), key=lambda field: field.name)
    frames = [strand.frames[-1] for strand in live_strands(header, parts)]
    return {
        "generation": header.rare.generation,
        "state": {field.name: field.value.raw for field in fields},
        "values": [{"path": frame.path, "value": frame.value.raw} for frame in frames],
    }
