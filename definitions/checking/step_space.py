"""A StepSpace: a flow's body, kept in a file for each step."""

from collections.abc import Iterator

from ctrlflow.definitions.checking.documents import Documents
from ctrlflow.definitions.checking.header import METADATA
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.xnl.tree import Element, Value

_USUAL_FILE = "step-space.xnl"


def body_of(root: Reader, documents: Documents, limits: Limits) -> list[Value]:
    """The root's own, or the Cores of its steps one after another."""
    element = root.child("StepSpaceRef")
    if element is None:
        if not (own := root.body()) and documents.has(_USUAL_FILE):
            message = f"The flow does nothing, and does not name the {_USUAL_FILE} beside it"
            remedy = f'Add <StepSpaceRef {{ src = "{_USUAL_FILE}" }}> to its ().'
            root.report.warning(root.element, "unused-domain-file", message, remedy)
        return own
    if own := root.body():
        remedy = "Move these statements into a Step, or remove the StepSpaceRef."
        root.report.error(own[0], "invalid-step-space", "The root has both a StepSpaceRef and a body", remedy)
    reference = root.reader(element)
    space = _follow(reference, "StepSpace", _USUAL_FILE, documents)
    reference.finish()
    if space is None:
        return own
    body = [*own, *_Steps(documents, limits.max_xnl_depth).of(space)]
    space.finish(metadata=METADATA)
    return body


class _Steps:
    def __init__(self, documents: Documents, most_depth: int) -> None:
        self._documents = documents
        self._most_depth = most_depth
        self._named: dict[tuple[bool, str], Element] = {}  # steps and groups apart

    def of(self, holder: Reader, depth: int = 0) -> Iterator[Value]:
        """Groups only arrange the files, and mean nothing to a run."""
        if depth > self._most_depth:  # which no one file shows, as a group may be in the next
            holder.body()
            message = f"StepGroups hold each other more than {self._most_depth} deep here"
            remedy = f"Move this one further out, or raise {setting('max_xnl_depth')}."
            holder.report.error(holder.element, "nesting-too-deep", message, remedy)
            return
        for member in holder.members(("StepRef", "StepGroup", "StepGroupRef"), "unexpected-element"):
            if member.element.tag == "StepGroup":
                yield from self.of(member, depth + 1)
            elif part := self._part(member):
                yield from _core(part) if part.element.tag == "Step" else self.of(part, depth + 1)
                part.finish(metadata=METADATA)

    def _part(self, reference: Reader) -> Reader | None:
        if not self._is_new(reference):
            reference.allow("src")
            return None
        tag, id = reference.element.tag, shorten(reference.element.id or "")
        part = _follow(reference, tag.removesuffix("Ref"), f"steps/{id}.xnl", self._documents)
        if part and part.element.id != reference.element.id:
            message = f"This {part.element.tag}'s id is not that of the {tag} #{id}, which names its file"
            remedy = "Give both one id, or correct the src."
            part.report.error(part.element, "invalid-step-space", message, remedy)
            return None
        return part

    def _is_new(self, reference: Reader) -> bool:
        element, id = reference.element, reference.element.id
        first = self._named.setdefault((element.tag == "StepRef", id or ""), element)
        if id is None or first is not element:
            message = f"#{shorten(id)} is already named at {first}" if id else f"{element.tag} has no #id"
            reference.report.error(element, "invalid-step-space", message, "Name each once, by its own id.")
        return id is not None and first is element


def _follow(reference: Reader, tag: str, example: str, documents: Documents) -> Reader | None:
    path, place = reference.string("src", f'"{example}"'), reference.place("src")
    if path and "://" in path:
        remedy = f'Write a plain path from the bundle\'s root, such as "{example}".'
        reference.report.error(place, "invalid-step-space", f'"{shorten(path)}" has a scheme', remedy)
    elif path and (element := documents.part(path, place, tag)):
        return reference.reader(element)
    return None


def _core(step: Reader) -> list[Value]:
    if (core := step.child("Core")) is None:
        remedy = "Write <Step #id ( <Core [ statements ]> )>."
        step.report.error(step.element, "invalid-step-space", "Step has no Core", remedy)
        return []
    reader = step.reader(core)
    body = reader.body()
    reader.finish()
    return body
