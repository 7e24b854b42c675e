"""Where the imports of a TypeScript or JavaScript module lead. Paths are keys of a revision's files."""

import posixpath
import re
from collections.abc import Callable
from importlib.util import find_spec
from urllib.parse import unquote

import msgspec

SCRIPTS = (".ts", ".mts", ".js", ".mjs")
OUR_MODULE = "ctrlflow"
INSTALL_TS = "Install it, with `pip install deno tree-sitter tree-sitter-typescript` or as ctrlflow[ts]."

_SOURCE_OF = {".js": ".ts", ".mjs": ".mts"}  # TypeScript has imports name what it would compile to
_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:")
_PACKAGE = re.compile(r"((?:@[^/]+/)?[^/]*)(.*)", re.DOTALL)
_BUILT_IN = re.compile(
    "assert|async_hooks|buffer|child_process|cluster|console|constants|crypto|dgram|diagnostics_channel|dns|"
    "domain|events|fs|http|http2|https|inspector|module|net|os|path|perf_hooks|process|punycode|querystring|"
    "readline|repl|stream|string_decoder|timers|tls|tty|url|util|v8|vm|wasi|worker_threads|zlib"
)


class _Manifest(msgspec.Struct, rename="camel"):
    dependencies: dict[str, str] = {}
    optional_dependencies: dict[str, str] = {}


def has_extra() -> bool:
    return all(map(find_spec, ("deno", "tree_sitter", "tree_sitter_typescript")))


def is_relative(specifier: str) -> bool:
    return specifier.partition("/")[0] in (".", "..")


def is_package(specifier: str) -> bool:
    """Whether only a package.json could say what it means."""
    return not (
        is_relative(specifier)
        or _HAS_SCHEME.match(specifier)
        or _BUILT_IN.fullmatch(specifier.partition("/")[0])
        or specifier == OUR_MODULE
    )


def imported_file(importer: str, specifier: str, exists: Callable[[str], bool]) -> str | None:
    path = posixpath.normpath(posixpath.join(posixpath.dirname(importer), unquote(specifier)))
    stem, suffix = posixpath.splitext(path)
    files = [path, stem + _SOURCE_OF.get(suffix, suffix), *(path + each for each in SCRIPTS)]
    indexes = [posixpath.normpath(f"{path}/index{each}") for each in SCRIPTS]
    names_a_folder = posixpath.basename(specifier) in ("", ".", "..")
    return next(filter(exists, indexes if names_a_folder else files + indexes), None)


def nearest_manifest(importer: str, exists: Callable[[str], bool]) -> str | None:
    folders = importer.split("/")[:-1]
    candidates = ("/".join([*folders[:depth], "package.json"]) for depth in range(len(folders), -1, -1))
    return next(filter(exists, candidates), None)


def on_npm(specifier: str, manifest: bytes) -> str | None:
    """Its `npm:` specifier, if the manifest gives it a version. Raises ValueError if that cannot be read."""
    read = msgspec.json.decode(manifest.decode("utf-8-sig"), type=_Manifest)
    [(name, within)] = _PACKAGE.findall(specifier)[:1]
    version = (read.optional_dependencies | read.dependencies).get(name)
    if version and version.startswith(("npm:", "jsr:")):
        return f"{version}{within}"
    return None if version is None or re.search("[:/]", version) else f"npm:{name}@{version or '*'}{within}"
