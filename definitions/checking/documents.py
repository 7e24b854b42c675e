"""Reads a bundle's XNL files: the root, and each domain from its file or from the root's ()."""

from pathlib import Path

from ctrlflow.definitions.bundles.discovery import report_stray
from ctrlflow.definitions.bundles.freezing import Freezer
from ctrlflow.definitions.bundles.layout import DOMAIN_FILES, LEGACY_FILES, STEP_PARTS, Bundle
from ctrlflow.definitions.checking.profiles import ROOTS, RUNNABLE
from ctrlflow.definitions.checking.reading import report_legacy
from ctrlflow.definitions.diagnostics import Place, Report, Source, shorten, suggest
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.lookalikes import lookalike_remedy
from ctrlflow.definitions.xnl.parser import parse
from ctrlflow.definitions.xnl.tree import Element

_TAGS = {name: tag for tag, name in DOMAIN_FILES.items()}
_A_FLOW = '<WorkCtrlFlow #shop.Fulfil apiVersion="depa.flows/v1" version="1.0.0" [ … ]>'


class Documents:
    def __init__(self, bundle: Bundle, freezer: Freezer, limits: Limits, report: Report) -> None:
        self._freezer = freezer
        self._limits = limits
        self._report = report
        self.domains: dict[str, Element] = {}
        self.broken: set[str] = set()  # domains whose file gave no element
        self._parts: dict[str, Element | None] = {}
        self.root = self._root(bundle.entry)
        for file in bundle.stray_files:
            report_stray(file, report)
        for file in bundle.domain_files:
            self._add_file(file)
        for tag, child in self.root.children.items() if self.root else ():
            if tag in self.domains or tag in self.broken:
                message = f"{tag} is defined both here and in {DOMAIN_FILES[tag]}"
                report.error(child, "domain-double-definition", message, "Keep one of the two.")
            if tag in DOMAIN_FILES:
                self.domains[tag] = child

    def has(self, name: str) -> bool:
        return self._freezer.exists(self._freezer.key(name))

    def part(self, path: str, place: Place, tag: str) -> Element | None:
        """The root of a StepSpace's file, which `place` names from the bundle's root."""
        key = self._freezer.locate(path, place, in_workspace=False)
        if key is None:
            return None
        file = Path(self._freezer.shown(key))
        if not self._freezer.exists(key):
            remedy = "Create it, or correct the path. It starts from the bundle's root."
            message = f"There is no file {file}"
            self._report.error(place, "invalid-step-space", message, lookalike_remedy(file) or remedy)
            return None
        if key not in self._parts:
            remedy = f"Make its root a <{tag}>, or name another file."
            self._parts[key] = self._only_element(file, "unexpected-element", remedy, key)
        element = self._parts[key]
        if element and element.tag != tag:
            message = f"The root of {file.name} is {shorten(element.tag)}"
            self._report.error(place, "unexpected-element", message, f"Name a file whose root is a <{tag}>.")
            return None
        return element

    def _root(self, entry: Path) -> Element | None:
        if entry.name in LEGACY_FILES:
            report_stray(entry, self._report)
            return None
        root = self._only_element(entry, "profile-root-missing", f"Write a flow, such as {_A_FLOW}.")
        if root is None or root.tag in ROOTS:
            return root
        if not report_legacy(root, self._report):
            remedy = suggest(root.tag, ROOTS, f"Make the root {RUNNABLE}.")
            if root.tag in STEP_PARTS:
                remedy = "It is a part of one. Name the folder that holds that flow's manifest.xnl."
            self._report.error(root, "profile-root-missing", f"{shorten(root.tag)} is not a flow", remedy)
        return None

    def _add_file(self, file: Path) -> None:
        tag = _TAGS[file.name]
        remedy = f"Make its root a <{tag}>, or remove the file."
        element = self._only_element(file, "unexpected-element", remedy)
        if element and element.tag == tag:
            self.domains[tag] = element
            return
        self.broken.add(tag)
        if element:
            message = f"The root of {file.name} is {shorten(element.tag)}"
            self._report.error(element, "unexpected-element", message, remedy)

    def _only_element(
        self, file: Path, code_if_empty: str, remedy_if_empty: str, key: str | None = None
    ) -> Element | None:
        content = self._freezer.add_xnl(file, key)
        elements = None if content is None else parse(str(file), content, self._limits, self._report)
        if elements == []:
            place = Source(str(file)).at()
            self._report.error(place, code_if_empty, "The file holds no element", remedy_if_empty)
        for extra in (elements or [])[1:]:
            remedy = "Move it to a file of its own. A domain may also go in the root's ()."
            self._report.error(extra, "unexpected-element", "A file has only one root element", remedy)
        return elements[0] if elements else None
