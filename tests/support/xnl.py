"""Writes bundles for tests. A ‸ in a file's text marks where a diagnostic should point."""

from ctrlflow.definitions.loading import load

MARK = "‸"
F = '"vfs://./steps.py#f"'
STEPS = "def f(runtime, input, config):\n    return input\n"


def flow(body="", *, root="WorkCtrlFlow", name="t.Flow", attributes="", children=""):
    meta = 'apiVersion="depa.flows/v1" version="1.0.0"'
    return f"<{root} #{name} {meta} {{ {attributes} }} (\n{children}\n) [\n{body}\n]>\n"


def instant(body="", **more):
    return flow(body, root="InstantCtrlFlow", **more)


def write(folder, files):
    """Returns the marked places, as (file, line, column)."""
    places = []
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        while MARK in text:
            before = text[: text.index(MARK)]
            places.append((str(path), before.count("\n") + 1, len(before) - before.rfind("\n")))
            text = text.replace(MARK, "", 1)
        path.write_text(text, encoding="utf-8", newline="")
    return sorted(places)


def load_bundle(parent, files, **options):
    """Loads the folder bundle `b`, given as its manifest or its files, and returns the marked places too."""
    files = {"manifest.xnl": files} if isinstance(files, str) else files
    places = write(parent / "b", {"steps.py": STEPS, **files})
    return load([parent / "b"], **options), places


def revision_of(parent, files, **options):
    loaded, _ = load_bundle(parent, files, **options)
    assert loaded.diagnostics == []
    return loaded.revisions[0]


def codes(loaded):
    return [diagnostic.code for diagnostic in loaded.diagnostics]


def places(loaded):
    return [(diagnostic.file, diagnostic.line, diagnostic.column) for diagnostic in loaded.diagnostics]
