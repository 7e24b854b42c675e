"""`extract`: asks for JSON of a schema, and checks what comes, since not every server enforces that."""

import re
from typing import Any

import jsonschema
import referencing
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.values import decode, encode

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_LONGEST_CAUSE = 300


class Extraction:
    def __init__(self, input: Any) -> None:
        self._schema = input.get("schema") if isinstance(input, dict) else None
        if not isinstance(self._schema, dict):
            raise _bad_schema('is missing. Give the input a "schema", as in {"type": "object"}')
        if not isinstance(self._schema.get("$schema", ""), str):
            raise _bad_schema('has a "$schema" that is no text. Leave it out')
        validator = jsonschema.validators.validator_for(self._schema, jsonschema.Draft202012Validator)
        try:
            validator.check_schema(self._schema)
        except jsonschema.SchemaError as error:
            raise _bad_schema(f"is no JSON Schema: {error.message[:_LONGEST_CAUSE]}. Correct it") from None
        _check_references(self._schema)
        # With a registry of its own, it fetches no reference from anywhere.
        self._validator = validator(self._schema, registry=referencing.Registry())

    @property
    def format(self) -> dict[str, Any]:
        return {"type": "json_schema", "json_schema": {"name": "output", "schema": self._schema}}

    def instructed(self, messages: list[Any]) -> list[Any]:
        """In the first system message, since some models' templates take only one."""
        told = f"Answer with nothing but JSON that fits this JSON Schema: {encode(self._schema).decode()}"
        first, *rest = messages
        if first.get("role") == "system" and isinstance(first.get("content"), str):
            return [first | {"content": f"{first['content']}\n\n{told}"}, *rest]
        return [{"role": "system", "content": told}, *messages]

    def read(self, text: str, cut_off: bool) -> Any:
        fenced = _FENCED.fullmatch(text.strip())
        try:
            data = decode(fenced[1] if fenced else text)
            misfit = jsonschema.exceptions.best_match(self._validator.iter_errors(data))
        except Unresolvable as error:
            raise _dangling(error.ref) from None
        except (ValueError, RecursionError):
            cause = "was cut off. Raise max_tokens in the config" if cut_off else f"is {shorten(text)!r}"
            raise Fault("model-reply-invalid", f"The model gave no JSON: its reply {cause}.") from None
        if misfit:
            cause = f"at {shorten(misfit.json_path)}: {misfit.message[:_LONGEST_CAUSE]}"
            raise Fault("model-reply-invalid", f"The model's JSON does not fit the schema {cause}.")
        return data


def _check_references(schema: dict[str, Any]) -> None:
    """Before the call is paid for, and before a server that would fetch them sees them."""
    root = referencing.Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, referencing.Registry[Any]().resolver_with_root(root))]
    while pending:
        part, resolver = pending.pop()
        if isinstance(part.contents, dict) and isinstance(reference := part.contents.get("$ref"), str):
            try:
                resolver.lookup(reference)
            except (Unresolvable, ValueError, TypeError):  # the last two for a pointer that goes astray
                raise _dangling(reference) from None
        pending += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]


def _dangling(reference: object) -> Fault:
    return _bad_schema(f"refers to {shorten(str(reference))}, which is not in it. Put that in $defs")


def _bad_schema(cause: str) -> Fault:
    return Fault("invalid-effect", f"The schema of extract {cause}.", retryable=False)
