"""What Workflows, Agents, ResourceTypes and DomainPacks are all made of."""

from collections.abc import Iterator

from ctrlflow.definitions.checking.domains import DataChecker
from ctrlflow.definitions.checking.profiles import is_fqn
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.contracts import Contract
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.plan import StateField
from ctrlflow.definitions.workforce.definitions import MOST_MEMBERS, SELF, Requirement
from ctrlflow.definitions.xnl.tree import Element, Map, Pair, describe

_LONGEST_ID = 200


class StrictReader(Reader):
    """Ignoring a misspelt guard or `approval` would let through what it was to stop."""

    def _unknown_child(self, child: Element) -> None:
        message = f"{self.element.tag} takes no {shorten(child.tag)} in its ()"
        remedy = f"It takes {', '.join(sorted(self._children))} there." if self._children else "Remove it."
        self.report.error(child, "unexpected-element", message, remedy)

    def _ignore(self, pair: Pair, cause: str, remedy: str) -> None:
        self.report.error(pair, "unknown-attribute", cause.removesuffix(", so this is ignored"), remedy)


def members(holder: Reader, tag: str) -> Iterator[tuple[str, Reader]]:
    """The elements of its body, each with its id."""
    report, seen = holder.report, dict[str, Element]()
    if len(holder.element.body) > MOST_MEMBERS:
        message = f"{holder.element.tag} holds over {MOST_MEMBERS} elements"
        report.error(holder.element, "too-many-members", message, "Split the definition.")
        holder.body()
        return
    for member in holder.members((tag,), "unexpected-element"):
        element, id = member.element, member.element.id or ""
        if not id or len(id) > _LONGEST_ID or id.startswith("-"):
            message = f"{tag} has no #id of up to {_LONGEST_ID} characters"
            report.error(element, "invalid-id", message, f"Write <{tag} #my-name.")
        elif (first := seen.setdefault(id, element)) is not element:
            message = f"#{shorten(id)} is already the id of the {tag} on line {first.line}"
            report.error(element, "duplicate-id", message, "Rename one of the two.")
        yield id, member


def section(root: Reader, tag: str, member_tag: str) -> Iterator[tuple[str, Reader]]:
    if element := root.child(tag):
        yield from members(holder := root.reader(element), member_tag)
        holder.finish()


def contract(reader: Reader, name: str, data: DataChecker) -> Contract | None:
    written = reader.value(name)
    if isinstance(written, Map):
        # A field whose type was refused is still declared, so that a guard on it is not blamed too.
        return dict.fromkeys(written.pairs, StateField("object", optional=True)) | data.typed(written.pairs)
    if written:
        remedy = f'Write {name} = {{ tag = "string" notes = "string?" }}.'
        reader.report.error(reader.place(name), "invalid-attribute", f"{name} is {describe(written)}", remedy)
    return None


def requirements(root: Reader) -> dict[str, Requirement]:
    found = {}
    for id, reader in section(root, "Requires", "Requirement"):
        type = reader.string("type", '"acme.Repository"')
        if type and not is_fqn(type):
            remedy = 'Give a ResourceType\'s dotted name, as in "acme.Repository".'
            root.report.error(
                reader.place("type"), "invalid-attribute", f'"{shorten(type)}" names no type', remedy
            )
        if id == SELF:
            message = f"#{SELF} is how an action's flow names its own Resource"
            root.report.error(reader.element, "invalid-id", message, "Rename the Requirement.")
        found[id] = Requirement(type or "", reader.string("capability"))
    return found
