"""The domains that declare and hold data: the config with its def, and the state with its seed."""

from typing import Any, get_args, get_type_hints

from ctrlflow.definitions.checking.config import Resolver, report_bare_word
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.diagnostics import Report, shorten, suggest
from ctrlflow.definitions.plan import StateField
from ctrlflow.definitions.xnl.tree import Element, List, Map, Pair, Scalar, Word, describe

_TYPES: tuple[Any, ...] = get_args(get_type_hints(StateField)["type"])


def entries(domain: Reader | None, tag: str) -> dict[str, Element]:
    """The entries of a Config or a ConfigDef, by id."""
    found: dict[str, Element] = {}
    if domain is None:
        return found
    for member in domain.members((tag,), "unexpected-element"):
        entry = member.element
        member.allow(*entry.attributes)
        if entry.id is None:
            domain.report.error(entry, "invalid-config", f"{tag} has no #id", f"Write <{tag} #my-name.")
        elif (first := found.setdefault(entry.id, entry)) is not entry:
            message = f"#{shorten(entry.id)} is already an entry, on line {first.line}"
            domain.report.error(entry, "invalid-config", message, "Merge the two, or rename one.")
    domain.finish(metadata=("apiVersion", "version"))
    return found


class DataChecker:
    def __init__(self, resolver: Resolver, report: Report) -> None:
        self._resolver = resolver
        self._report = report

    def config(self, config: dict[str, Element], defs: dict[str, Element] | None) -> None:
        for id, entry in config.items():
            for pair in entry.attributes.values():
                self._resolver.check(pair.value)
            if defs is not None and id not in defs:
                remedy = suggest(id, defs, "Add a ConfigEntryDef for it, or remove it.")
                message = f"The ConfigDef does not declare #{shorten(id)}"
                self._report.warning(entry, "config-undeclared", message, remedy)
        for id, declaration in (defs or {}).items():
            self._config_entry(shorten(id), config.get(id), declaration)

    def fields(self, declaration: Element | None) -> dict[str, StateField]:
        """The well-formed fields of a StateDef or a ConfigEntryDef."""
        return self.typed(declaration.attributes if declaration else {})

    def typed(self, pairs: dict[str, Pair]) -> dict[str, StateField]:
        fields = {}
        for key, pair in pairs.items():
            node = self._resolver.follow(pair.value)
            text: Any = node.value if isinstance(node, Scalar) else None
            if isinstance(text, str) and text.removesuffix("?") in _TYPES:
                type: Any = text.removesuffix("?")
                fields[key] = StateField(type, optional=text.endswith("?"))
            elif isinstance(node, Word):
                report_bare_word(node, self._report)
            elif node:
                remedy = 'Write "string", "number", "boolean", "object" or "array", with ? if it is optional.'
                self._report.error(
                    pair.value, "invalid-field-type", f"{shorten(key)} has no known type", remedy
                )
        return fields

    def seed(
        self, seed: Element, declaration: Element | None, fields: dict[str, StateField]
    ) -> dict[str, str]:
        declared = declaration.attributes if declaration else {}
        if declaration and seed.id != declaration.id:
            remedy = (
                f"Write <StateSeed #{shorten(declaration.id)}." if declaration.id else "Give both one id."
            )
            self._report.error(seed, "seed-id-mismatch", "The StateSeed's id is not the StateDef's", remedy)
        for key, pair in seed.attributes.items():
            if key not in declared:
                remedy = suggest(key, declared, "Declare it in a StateDef, or remove it.")
                message = f"No StateDef declares {shorten(key)}"
                self._report.error(pair, "seed-undeclared-field", message, remedy)
            elif key in fields:
                self._check_type(pair, fields[key], "seed-type-mismatch")
        return {key: self._resolver.json(pair.value) or "" for key, pair in seed.attributes.items()}

    def _config_entry(self, id: str, entry: Element | None, declaration: Element) -> None:
        given = entry.attributes if entry else {}
        for key, field in self.fields(declaration).items():
            if key in given:
                self._check_type(given[key], field, "config-mismatch")
            elif not field.optional:
                message = f"The config has no {shorten(key)} in #{id}, and the ConfigDef requires it"
                remedy = f'Add it, or declare it as "{field.type}?".'
                self._report.error(entry or declaration, "config-mismatch", message, remedy)
        for key, pair in given.items():
            if key not in declaration.attributes:
                remedy = suggest(key, declaration.attributes, "Declare it, or remove it.")
                message = f"The ConfigDef does not declare {shorten(key)} in #{id}"
                self._report.warning(pair, "config-undeclared", message, remedy)

    def _check_type(self, pair: Pair, field: StateField, code: str) -> None:
        node = self._resolver.follow(pair.value)
        if not isinstance(node, Scalar | List | Map):
            return  # refused already, as it is not data
        if not field.accepts(
            node.value if isinstance(node, Scalar) else [] if isinstance(node, List) else {}
        ):
            message = f'{shorten(pair.key)} is {describe(node)}, and is declared as "{field.type}"'
            self._report.error(pair.value, code, message, "Correct the value or its declaration.")
