"""What a TypeScript or JavaScript module exports and imports, read without running it. Needs the extra ts."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_IMPORTS = """
(import_statement source: (string) @source)
(export_statement source: (string) @source)
(call_expression function: (import) arguments: (arguments) @arguments)
(new_expression constructor: (identifier) @worker (#eq? @worker "Worker"))
"""
_ATTRIBUTES = re.compile(rb"\s*(with|assert)\s*\{")
_ONLY_TYPES = ("interface_declaration", "type_alias_declaration", "ambient_declaration")


class Import(NamedTuple):
    specifier: str
    start: int  # these two enclose the string and its quotes, in bytes
    end: int
    takes_attributes: Literal["clause", "argument"] | None  # None if it has its own


class Outline(NamedTuple):
    exports: frozenset[str] | None  # None if only running it could tell
    imports: tuple[Import, ...]  # but for those marked `type`
    unreadable_at: int | None  # in bytes
    loads_more: bool  # by a computed import, or in a Worker


@lru_cache(maxsize=64)
def outline(source: bytes) -> Outline:
    language, query = _grammar()
    root = Parser(language).parse(source).root_node
    found = QueryCursor(query).captures(root)
    static = [_static_import(string, source) for string in found.get("source", [])]
    dynamic = [_dynamic_import(arguments) for arguments in found.get("arguments", [])]
    imports = tuple(sorted(filter(None, static + dynamic), key=lambda each: each.start))
    loads_more = "worker" in found or None in dynamic
    if root.has_error:
        return Outline(None, imports, _first_error(root).start_byte, loads_more)
    names = {name for node in root.children if node.type == "export_statement" for name in _exported(node)}
    return Outline(None if "*" in names else frozenset(names), imports, None, loads_more)


@cache
def _grammar() -> tuple[Language, Query]:
    language = Language(tree_sitter_typescript.language_typescript())
    return language, Query(language, _IMPORTS)


def _static_import(string: Node, source: bytes) -> Import | None:
    assert string.parent
    parts = {child.type for child in string.parent.children}
    if "type" in parts:
        return None
    # The grammar does not know the attributes of a re-export.
    has_own = "import_attribute" in parts or _ATTRIBUTES.match(source, string.end_byte)
    return Import(_text(string)[1:-1], string.start_byte, string.end_byte, None if has_own else "clause")


def _dynamic_import(arguments: Node) -> Import | None:
    given = [child for child in arguments.named_children if child.type != "comment"]
    if not given or (path := given[0]).type not in ("string", "template_string"):
        return None
    if any(child.type == "template_substitution" for child in path.children):
        return None
    return Import(_text(path)[1:-1], path.start_byte, path.end_byte, None if given[1:] else "argument")


def _exported(statement: Node) -> Iterator[str]:
    parts = {child.type: child for child in statement.children}
    declaration = statement.child_by_field_name("declaration")
    if "default" in parts:
        yield "default"
    elif "*" in parts:
        yield "*"
    elif "namespace_export" in parts:
        yield _text(parts["namespace_export"].named_children[-1])
    elif "export_clause" in parts and "type" not in parts:
        for specifier in parts["export_clause"].named_children:
            name = specifier.child_by_field_name("alias") or specifier.child_by_field_name("name")
            if name and specifier.children[0].type != "type":
                yield _text(name).strip("\"'")
    elif declaration and declaration.type not in _ONLY_TYPES:
        for declarator in (declaration, *declaration.named_children):
            name = declarator.child_by_field_name("name")
            if name and (declarator == declaration or declarator.type == "variable_declarator"):
                yield "*" if name.type.endswith("_pattern") else _text(name)


def _first_error(node: Node) -> Node:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
