"""CallFlow: its reference, and whether the flow that it names is what the reference says."""

from ctrlflow.definitions import plan
from ctrlflow.definitions.checking.profiles import BY_SCHEME, ROOTS, a, is_fqn
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Call, Scope
from ctrlflow.definitions.diagnostics import Report, shorten

_EXAMPLE = '"work-ctrl-flow://shop.Ship"'


def call_flow(id: str, reader: Reader, scope: Scope) -> plan.CallFlow | None:
    into, key = reader.literal("into"), reader.input_ref("key")
    if key is None and reader.value("key") is not None:
        remedy = 'Take it from the item, as in key = "input://id".'
        reader.report.error(
            reader.place("key"), "invalid-attribute", "The key is the same for every call", remedy
        )
    call = read_flow_ref(reader)
    if call is None:
        return None
    flow, tag, place = call
    target = ROOTS[tag]
    if tag == "BPCtrlFlow" and scope.profile != tag:
        scope.forbid(place, "Only a BPCtrlFlow can call a BPCtrlFlow", "Call a flow that has no tasks.")
    elif target.durable and not ROOTS[scope.profile].durable:
        remedy = "Make the root a WorkCtrlFlow, or call an InstantCtrlFlow."
        scope.forbid(place, f"Calling {a(tag)} needs a durable flow", remedy)
    else:
        assert target.profile
        scope.calls.append(call)
        return plan.CallFlow(id, flow, target.profile, into, key)
    return None


def read_started_flow(reader: Reader, calls: list[Call]) -> Call | None:
    """For a definition that is no flow, and so may start one of any profile."""
    call = read_flow_ref(reader)
    if call:
        calls.append(call)
    return call


def read_flow_ref(reader: Reader, example: str = _EXAMPLE) -> Call | None:
    reference, place = reader.string("flow", example, "invalid-flow-ref"), reader.place("flow")
    if reference is None:
        return None
    scheme, _, flow = reference.partition("://")
    if scheme in BY_SCHEME and is_fqn(flow):
        return Call(flow, BY_SCHEME[scheme], place)
    remedy = f"Write the scheme of its root and its dotted name, as in {example}."
    reader.report.error(place, "invalid-flow-ref", f'"{shorten(reference)}" names no flow', remedy)
    return None


def report_undurable_ensure(call: Call, holder: str, report: Report) -> None:
    """`holder` is the instant flow that has the Ensure."""
    report.warning(
        call.place,
        "ensure-not-durable",
        f"This call leads to an Ensure in the instant flow {shorten(holder)}. After a crash it begins again "
        "with the same idempotency keys, though a handler may have undone its work",
        "For all or nothing, put the Ensure in a WorkCtrlFlow.",
    )


def check_target(call: Call, found: str | None, report: Report) -> None:
    """`found` is the root tag of the flow that has the called name."""
    flow = shorten(call.flow)
    if found is None:
        report.warning(
            call.place,
            "flow-not-found",
            f"{flow} is not in the given paths, beside this bundle or deployed",
            "Correct the name, give its path too, or deploy it before this call runs.",
        )
    elif found != call.profile:
        scheme = ROOTS[found].scheme if found in ROOTS else None
        remedy = f'Write "{scheme}://{flow}".' if scheme else f"Call {a(call.profile)}."
        report.error(call.place, "invalid-flow-ref", f"{flow} is {a(found)}, not {a(call.profile)}", remedy)
