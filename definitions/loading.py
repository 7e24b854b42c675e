"""Paths to checked, frozen revisions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ctrlflow.definitions.bundles.discovery import Finder
from ctrlflow.definitions.bundles.layout import Bundle, real
from ctrlflow.definitions.checking.calls import check_target, report_undurable_ensure
from ctrlflow.definitions.checking.flow import Checked, check_bundle
from ctrlflow.definitions.checking.scope import Call
from ctrlflow.definitions.checking.subflows import check_subflows
from ctrlflow.definitions.diagnostics import Diagnostic, Report, Source, shorten
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.revision import Revision

if TYPE_CHECKING:
    from ctrlflow.definitions.automation import Automation
    from ctrlflow.definitions.checking.workforce import DomainPack
    from ctrlflow.definitions.workforce.definitions import Definition

_DEFAULT_LIMITS = Limits()


class Loaded(msgspec.Struct, frozen=True):
    revisions: list[Revision]  # of flows with no error: those in the given paths, then those that they call
    given: list[str]  # the FQNs in the given paths
    diagnostics: list[Diagnostic]  # by file and place
    main: str | None = None  # the first path's flow, if that path is one bundle or holds only one
    automations: "list[Automation]" = []  # in the given paths, with no error
    flows: list[str] = []  # those of `given` that are flows
    definitions: "list[Definition | DomainPack]" = []  # the rest of them, with no error
    calls: dict[str, list[str]] = {}  # the flows that each names
    tags: dict[str, str] = {}  # of the roots of `given`

    @property
    def adoptable(self) -> "list[Definition]":
        return [each for each in self.definitions if not isinstance(each, tuple)]

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]


def load(
    paths: Sequence[Path],
    *,
    workspace: Path | None = None,
    limits: Limits = _DEFAULT_LIMITS,
    deployed: Mapping[str, str] = {},
) -> Loaded:
    """Check every flow in `paths` and those that they call, running none of their code.

    `deployed` gives the profile of each flow that a call may also reach, by FQN.
    """
    return _Loading(workspace, limits, deployed).load(paths)


class _Loading:
    def __init__(self, workspace: Path | None, limits: Limits, deployed: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._limits = limits
        self._deployed = deployed
        self._report = Report()
        self._finder = Finder(self._report)
        self._flows: list[Checked] = []
        self._by_file: dict[Path, Checked] = {}
        self._by_name: dict[str, Checked] = {}
        self._instant_calls: dict[str, list[tuple[Checked, Call]]] = {}  # by the flow that they call

    def load(self, paths: Sequence[Path]) -> Loaded:
        if self._workspace and not os.path.isdir(self._workspace):
            place, remedy = Source(str(self._workspace)).at(), "Give --workspace a folder that exists."
            self._report.error(place, "path-not-found", "The workspace is not a folder", remedy)
            return Loaded([], [], self._report.diagnostics)
        found = [[self._check(bundle) for bundle in self._finder.under(path)] for path in paths]
        given = dict(self._by_name)
        for flow in self._flows:  # which grows as called flows are found
            for call in flow.calls:
                self._link(flow, call, given.get(call.flow))
        self._follow_ensures_outwards()
        check_subflows({name: flow.data_flow for name, flow in self._by_name.items() if flow.data_flow})
        if any(each.definition for each in given.values()):
            # It is slow to import, and often not needed.
            from ctrlflow.definitions.checking.links import check_links

            check_links(given)
        reports = [self._report, *(flow.report for flow in self._flows)]
        diagnostics = dict.fromkeys(diagnostic for report in reports for diagnostic in report.diagnostics)
        return Loaded(
            [flow.revision for flow in self._flows if flow.revision and not flow.report.failed],
            list(given),
            sorted(diagnostics, key=lambda d: (d.file, d.line, d.column)),
            _main(paths[0], [flow for flow in found[0] if flow.is_flow]) if paths else None,
            [each.automation for each in self._flows if each.automation and not each.report.failed],
            [name for name, each in given.items() if each.is_flow],
            [each.definition for each in self._flows if each.definition and not each.report.failed],
            {name: [call.flow for call in each.calls] for name, each in self._by_name.items()},
            {name: each.root.tag for name, each in given.items() if each.root},
        )

    def _check(self, bundle: Bundle) -> Checked:
        file = real(bundle.entry)
        if file in self._by_file:
            return self._by_file[file]
        flow = self._by_file[file] = check_bundle(bundle, self._workspace, self._limits)
        self._flows.append(flow)
        if flow.root and flow.root.id:
            first = self._by_name.setdefault(flow.root.id, flow)
            if first is not flow:
                first.revision = first.automation = first.definition = None
                message = f"{shorten(flow.root.id)} is also defined at {first.root}"
                flow.report.error(
                    flow.root, "duplicate-flow", message, "Rename one, or give only one's path."
                )
        return flow

    def _link(self, caller: Checked, call: Call, given: Checked | None) -> None:
        targets = (
            [given] if given else [self._check(b) for b in self._finder.beside(caller.bundle, call.flow)]
        )
        target = targets[0] if targets else self._by_name.get(call.flow)
        if target is None:
            check_target(call, self._deployed.get(call.flow), caller.report)
        elif target.root:
            check_target(call, target.root.tag, caller.report)
            if call.profile == target.root.tag == "InstantCtrlFlow":
                self._instant_calls.setdefault(call.flow, []).append((caller, call))

    def _follow_ensures_outwards(self) -> None:
        """From each instant flow that has one, to the calls by which Work flows reach it."""
        reached = [(name, name) for name, flow in self._by_name.items() if flow.has_ensure]
        for name, holder in reached:  # which grows
            for caller, call in self._instant_calls.pop(name, ()):
                if caller.root and caller.root.tag == "InstantCtrlFlow":
                    reached.append((caller.root.id or "", holder))
                else:
                    report_undurable_ensure(call, holder, caller.report)


def _main(path: Path, flows: list[Checked]) -> str | None:
    if not flows:
        return None
    bundle, root = flows[0].bundle, flows[0].root
    is_named = len(flows) == 1 or (bundle.is_folder and bundle.entry.parent == path)
    return root.id if root and is_named else None
