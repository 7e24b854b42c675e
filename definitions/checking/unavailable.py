"""Refuses the parts of the language that this runtime lacks, since ignoring one would change the flow."""

from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Rule, Scope


def refuse_statement(remedy: str) -> Rule:
    def rule(id: str, reader: Reader, scope: Scope) -> None:
        reader.report.unavailable(reader.element, reader.element.tag, remedy)
        reader.allow(*reader.element.attributes)
        for tag in reader.element.children:
            reader.child(tag)
        scope.body(reader)

    return rule
