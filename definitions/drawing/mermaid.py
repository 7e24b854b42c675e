"""A diagram as a Mermaid flowchart, in which every label stays text."""

import re
from collections.abc import Iterator
from itertools import count

from ctrlflow.definitions.drawing.diagram import Box, Diagram, Label, Shape

# Mermaid draws no more than this, unless its host sets maxEdges and maxTextSize.
MOST_EDGES = 500
MOST_CHARACTERS = 50_000

_BRACKETS: dict[Shape, tuple[str, str]] = {
    "step": ("[", "]"),
    "terminal": ("([", "])"),
    "decision": ("{{", "}}"),
    "call": ("[[", "]]"),
    "wait": (">", "]"),
    "person": ("[/", "\\]"),
    "fork": ("(", ")"),
    "data": ("[/", "/]"),
}
# What shows nothing, or would reorder the text around it.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
_SPELLINGS = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}
# Mermaid looks for these even after it has read the entities: a line's end, maths, an icon and its own
# placeholders. A word joiner, which shows as nothing, parts each.
_JOINTS = re.compile(r"(?<=\\)(?=n)|(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\ufb02)(?=°)|(?<=¶)(?=ß)")
# Mermaid reads a quoted label as HTML and as Markdown, and finds some of its own words even there.
_MARKUP = re.compile(
    r"""["#$%&*;<>@\[\\\]`{|}~\u2060]
    | (?<![^\W_])_ | _(?![^\W_])            # emphasis, which within a word it is not
    | ^[-+=\s] | (?<=\d)[.)](?!\S)          # a list or a rule
    | (?<=direction)\s
    | (?<=www)\. | (?:(?<=http)|(?<=https)|(?<=ftp)):   # a link
    """,
    re.VERBOSE | re.IGNORECASE,
)


def as_mermaid(diagram: Diagram) -> str:
    lines = [f"flowchart {'TD' if diagram.direction == 'down' else 'LR'}"]
    boxes = count()
    lines += _members(diagram.top, "  ", boxes)
    for start, end, label, dashed in diagram.edges:
        arrow = ("-.->" if dashed else "-->") + (f"|{_quoted(label)}|" if label else "")
        lines.append(f"  {start.key} {arrow} {end.key}")
    if keys := ",".join(f"b{number}" for number in range(next(boxes))):
        lines += ["  classDef box fill:#8881,stroke:#888", f"  class {keys} box"]
    return "\n".join(lines) + "\n"


def _members(box: Box, indent: str, numbers: Iterator[int]) -> list[str]:
    lines = []
    for member in box.members:
        if isinstance(member, Box):
            # Its first node names it, since Mermaid lets a title overlap what a box holds.
            lines.append(f'{indent}subgraph b{next(numbers)} [" "]')
            lines += _members(member, f"{indent}  ", numbers)
            lines.append(f"{indent}end")
        else:
            opener, closer = _BRACKETS[member.shape]
            lines.append(f"{indent}{member.key}{opener}{_quoted(member.label, headed=True)}{closer}")
    return lines


def _quoted(label: Label, *, headed: bool = False) -> str:
    lines = list(map(_escaped, label))
    if headed and len(lines) > 1:
        lines[0] = f"<b>{lines[0]}</b>"
    text = "<br>".join(lines)
    if "style" in text or "classDef" in text:  # after which Mermaid takes a colon for the start of CSS
        text = text.replace(":", "#58;")
    return f'"{text or " "}"'


def _escaped(line: str) -> str:
    return _MARKUP.sub(_entity, _JOINTS.sub("\u2060", _UNSEEN.sub(_spelt_out, line)))


def _entity(found: re.Match[str]) -> str:
    return f"#{ord(found[0])};"


def _spelt_out(found: re.Match[str]) -> str:
    return _SPELLINGS.get(found[0]) or f"\\u{ord(found[0]):04x}"
