"""Checks one bundle, from its root down, and freezes it."""

import gc
from dataclasses import dataclass, field
from pathlib import Path

from ctrlflow.definitions.bundles.freezing import Freezer
from ctrlflow.definitions.bundles.layout import DOMAIN_FILES, RUN_FACT, Bundle
from ctrlflow.definitions.checking.code import CodeChecker
from ctrlflow.definitions.checking.config import Resolver, report_bare_word
from ctrlflow.definitions.checking.documents import Documents
from ctrlflow.definitions.checking.domains import DataChecker, entries
from ctrlflow.definitions.checking.profiles import ROOTS, a, is_fqn
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Call, Scope
from ctrlflow.definitions.checking.statements import RULES
from ctrlflow.definitions.diagnostics import Report, Source, shorten
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.plan import Plan, Profile, StateField
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.xnl.tree import Element, List, Scalar, Word, describe

API_VERSION = "depa.flows/v1"
_METADATA = ("apiVersion", "version")


@dataclass
class Checked:
    bundle: Bundle
    report: Report = field(default_factory=Report)
    root: Element | None = None
    calls: list[Call] = field(default_factory=list)
    has_ensure: bool = False
    revision: Revision | None = None  # good only while the report has no error


def check_bundle(bundle: Bundle, workspace: Path | None, limits: Limits) -> Checked:
    checked = Checked(bundle)
    # The collector would walk the growing tree again and again, which doubles the time for a large file.
    collecting = gc.isenabled()
    gc.disable()
    try:
        _check(checked, Freezer(bundle, workspace, limits, checked.report), limits)
    except RecursionError:  # only when a limit has been raised past what Python's stack holds
        checked.report.error(
            Source(str(bundle.entry)).at(),
            "nesting-too-deep",
            f"The bundle is nested deeper than Python can follow, whatever {setting('max_xnl_depth')} allows",
            "Move a part into a flow of its own.",
        )
    finally:
        if collecting:
            gc.enable()
    return checked


def _check(checked: Checked, freezer: Freezer, limits: Limits) -> None:
    report = checked.report
    documents = Documents(checked.bundle, freezer, limits, report)
    root = checked.root = documents.root
    if root is None:
        return
    profile = ROOTS[root.tag].profile
    if profile is None:
        report.unavailable(root, a(root.tag), "It runs InstantCtrlFlow and WorkCtrlFlow definitions.")
        return
    flow = _Flow(root, profile, documents, freezer, limits, report)
    checked.calls = flow.scope.calls
    entry = freezer.key(checked.bundle.entry.name)
    checked.revision = Revision(flow.plan(), entry, freezer.bundle, freezer.files)
    checked.has_ensure = flow.scope.has_ensure


class _Flow:
    def __init__(
        self,
        root: Element,
        profile: Profile,
        documents: Documents,
        freezer: Freezer,
        limits: Limits,
        report: Report,
    ) -> None:
        self._root = root
        self._documents = documents
        self._freezer = freezer
        self._report = report
        self._resolver = Resolver(limits, report)
        self._reader = Reader(root, self._resolver, report)
        self._data = DataChecker(self._resolver, report)
        self.scope = Scope(
            root.id or "this flow", profile, RULES, CodeChecker(freezer, report), limits, report
        )

    def plan(self) -> Plan:
        self._config()
        version = self._header()
        self._contract()
        self._other_children()
        state, seed = self._state()
        body = self.scope.body(self._reader)
        self._include()
        self._reader.finish(metadata=_METADATA)
        return Plan(self._root.id or "", self.scope.profile, version, body, state, seed)

    def _domain(self, tag: str) -> Reader | None:
        element = self._documents.domains.get(tag)
        return self._reader.reader(element) if element else None

    def _config(self) -> None:
        config = entries(self._domain("Config"), "ConfigEntry")
        declaration = self._domain("ConfigDef")
        defs = entries(declaration, "ConfigEntryDef") if declaration else None
        if "Config" not in self._documents.broken:
            self._resolver.use(config)
            self._data.config(config, defs)

    def _header(self) -> str:
        root = self._root
        if not is_fqn(root.id or ""):
            message = f"#{shorten(root.id)} is not a dotted name" if root.id else f"{root.tag} has no #id"
            self._report.error(root, "container-id-not-fqn", message, "Write one such as #shop.Fulfil.")
        self.scope.check_length(root)
        api_version = self._metadata("apiVersion", API_VERSION)
        if api_version != API_VERSION:
            place, message = root.metadata["apiVersion"].value, f"apiVersion is {shorten(api_version)}"
            self._report.error(place, "unsupported-api-version", message, f'Write "{API_VERSION}".')
        return self._metadata("version", "1.0.0")

    def _metadata(self, name: str, example: str) -> str:
        value = self._root.metadata[name].value if name in self._root.metadata else None
        if isinstance(value, Scalar) and value.value not in ("", None) and not isinstance(value.value, bool):
            return str(value.value)
        if isinstance(value, Word):
            report_bare_word(value, self._report)
        else:
            message, remedy = f"{self._root.tag} has no {name}", f'Write {name}="{example}" after the id.'
            self._report.error(value or self._root, "container-missing-meta", message, remedy)
        return example

    def _contract(self) -> None:
        if contract := self._domain("FlowContract"):
            if self._root.id and contract.element.id != self._root.id:
                message = "The FlowContract's id is not the flow's"
                remedy = f"Write <FlowContract #{self.scope.flow}."
                self._report.error(contract.element, "flow-contract-id-mismatch", message, remedy)
            contract.allow("input", "output")
            contract.finish(metadata=_METADATA)

    def _other_children(self) -> None:
        reader = self._reader
        for tag in DOMAIN_FILES:
            reader.child(tag)
        if tasks := self._documents.domains.get("TaskSpace"):
            self.scope.forbid(tasks, "Tasks need a BPCtrlFlow", "Remove the TaskSpace.", "facet-not-allowed")
        if (blocks := reader.child("Blocks")) and blocks.body:
            self._report.unavailable(blocks, "Blocks", "Make each block a flow, and use CallFlow.")
        if steps := reader.child("StepSpaceRef"):
            self._report.unavailable(steps, "a StepSpaceRef", "Write the statements in the root's [].")
        for tag, child in self._root.children.items():
            if RUN_FACT.fullmatch(tag):
                reader.child(tag)
                message = f"{shorten(tag)} belongs to a run, and is not a domain of a bundle"
                self._report.error(child, "facet-not-allowed", message, "Remove it.")

    def _state(self) -> tuple[dict[str, StateField], dict[str, str]]:
        declaration, seed = (self._documents.domains.get(tag) for tag in ("StateDef", "StateSeed"))
        for element in filter(None, (declaration, seed)):
            self._reader.reader(element).finish(metadata=_METADATA, any_attribute=True)
            if not ROOTS[self.scope.profile].durable:
                remedy = "Carry the values in the data, or make the root a WorkCtrlFlow."
                self.scope.forbid(element, "State needs a durable flow", remedy, "facet-not-allowed")
        fields = self._data.fields(declaration)
        if seed is None or "StateDef" in self._documents.broken:
            return fields, {}
        return fields, self._data.seed(seed, declaration, fields)

    def _include(self) -> None:
        value = self._reader.value("include")
        for item in value.items if isinstance(value, List) else filter(None, [value]):
            glob = self._resolver.follow(item)
            if isinstance(glob, Scalar) and isinstance(glob.value, str):
                self._freezer.include(glob.value, item)
            elif isinstance(glob, Word):
                report_bare_word(glob, self._report)
            elif glob:
                remedy = 'Write include = ["templates/*.html"].'
                self._report.error(item, "invalid-attribute", f"include holds {describe(glob)}", remedy)
