"""Whether a data flow's SubFlowNodes fit the flows that they name."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ctrlflow.definitions.checking.scope import Call
from ctrlflow.definitions.diagnostics import Place, Report, shorten, suggest


class Ports(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class SubFlow(NamedTuple):
    call: Call
    place: Place  # of its inputs
    given: tuple[str, ...]
    taken: list[tuple[str, Place]]  # the ports that other nodes read


class DataFlow(NamedTuple):
    ports: Ports | None
    subflows: list[SubFlow]
    report: Report


def check_subflows(flows: Mapping[str, DataFlow]) -> None:
    """One that is only deployed is held to its ports when it is called."""
    for flow in flows.values():
        for call, place, given, taken in flow.subflows:
            if call.flow in flows and (ports := flows[call.flow].ports):
                name = shorten(call.flow)
                report_ports(place, given, ports.inputs, f"the inputPorts of {name}", flow.report)
                for port, reference in taken:
                    report_unknown_port(reference, port, ports.outputs, name, flow.report)
    try:
        TopologicalSorter(
            {name: [s.call.flow for s in flow.subflows] for name, flow in flows.items()}
        ).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        caller = flows[cycle[0]]
        place = next(each.call.place for each in caller.subflows if each.call.flow == cycle[1])
        message = f"A data flow runs itself: {shorten(' → '.join(cycle))}"
        caller.report.error(
            place, "subflow-recursion", message, "To repeat it, call it in a control flow's Until."
        )


def report_ports(
    place: Place, given: Collection[str], wanted: Collection[str], whose: str, report: Report
) -> None:
    lacking, extra = sorted({*wanted} - {*given}), sorted({*given} - {*wanted})
    if lacking or extra:
        changes = [
            f"{verb} {shorten(', '.join(ports))}"
            for verb, ports in (("add", lacking), ("remove", extra))
            if ports
        ]
        remedy = f"Change the ports, or here {' and '.join(changes)}."
        report.error(place, "port-mismatch", f"The inputs are not {whose}", remedy)


def report_unknown_port(place: Place, port: str, ports: Collection[str], owner: str, report: Report) -> None:
    if port not in ports:
        otherwise = (
            f"Use {shorten(', '.join(ports))}." if ports else "It has none. To run after it, use waitFor."
        )
        message = f"{owner} has no output port {shorten(port)}"
        report.error(place, "invalid-port-ref", message, suggest(port, ports, otherwise))
