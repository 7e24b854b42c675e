"""Refuses the parts of the language that this runtime lacks, since ignoring one would change the flow."""

from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Rule, Scope
from ctrlflow.definitions.xnl.tree import Scalar


def refuse_statement(remedy: str) -> Rule:
    def rule(id: str, reader: Reader, scope: Scope) -> None:
        reader.report.unavailable(reader.element, reader.element.tag, remedy)
        reader.allow(*reader.element.attributes)
        for tag in reader.element.children:
            reader.child(tag)
        scope.body(reader)

    return rule


def refuse_attributes(reader: Reader, *names: str) -> bool:
    """Whether the element has any of them."""
    present = [pair for name in names if (pair := reader.element.attributes.get(name))]
    for pair in present:
        reader.allow(pair.key)
        reader.report.unavailable(pair, f"{reader.element.tag} with {pair.key}", f"Remove {pair.key}.")
    return bool(present)


def refuse_input_refs(reader: Reader, name: str) -> bool:
    """Whether the attribute is one."""
    value = reader.value(name)
    if isinstance(value, Scalar) and isinstance(value.value, str) and value.value.startswith("input://"):
        reader.report.unavailable(reader.place(name), "input:// references", f"Give {name} a fixed value.")
        return True
    return False
