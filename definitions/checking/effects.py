"""`effect://` steps: a capability, and all that its config says of its arguments."""

from typing import Any

from ctrlflow.definitions.capabilities import CAPABILITIES, FROM_INPUT, Arguments, parameters, read_argument
from ctrlflow.definitions.checking.literal_refs import is_path, strings_in
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.checking.scope import Scope
from ctrlflow.definitions.diagnostics import Place, Report, shorten, suggest
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.paths import is_reference
from ctrlflow.definitions.plan import EFFECT, Code, ResourceAction
from ctrlflow.definitions.values import decode, encode
from ctrlflow.definitions.xnl.tree import Map

ACTION = "resource_action"

_SCHEMES = ("input",)
_SPELLINGS = {"onDuplicate": "on_duplicate", "windowAt": "window_at"}  # as XNL's own attributes are spelt


def parameter_name(written: str) -> str:
    return _SPELLINGS.get(written, written)


def effect_step(reference: str, reader: Reader, in_for_each: bool) -> Code:
    capability, report = reference.removeprefix(EFFECT), reader.report
    written, json = reader.value("config"), reader.json("config", reads_input=True)
    config = decode(json or "{}")
    places = {name: pair.value for name, pair in written.pairs.items()} if isinstance(written, Map) else {}
    if capability not in CAPABILITIES:
        known = (*CAPABILITIES, ACTION)
        remedy = suggest(capability, known, f"Use {', '.join(known)}.")
        report.error(
            reader.place("src"), "invalid-code-ref", f"{shorten(capability)} is no capability", remedy
        )
    elif json and not isinstance(written, Map):
        remedy = 'Write config = { name = "bug" }.'
        report.error(reader.place("config"), "invalid-effect", "The config is not an object", remedy)
    elif json or not reader.has("config"):  # else it was refused
        config = _arguments(capability, config, places, report)
        _check_complete(capability, config, reader, in_for_each)
    return Code(EFFECT, capability, encode(config).decode())


def resource_action(id: str, reader: Reader, scope: Scope) -> ResourceAction:
    place, report = reader.place("config"), reader.report
    if scope.profile == "InstantCtrlFlow":
        scope.forbid(
            reader.place("src"), "A Resource's action needs a durable flow", "Make the root a WorkCtrlFlow."
        )
    if reader.has("limit"):
        remedy = "Put it on a step of the action's own flow."
        report.error(reader.place("limit"), "invalid-attribute", "A Resource's action takes no limit", remedy)
    json = reader.json("config", reads_input=True)
    config = decode(json or "{}")
    given: dict[str, Any] = config if isinstance(config, dict) else {}
    remedy = (
        'Write config = { requirement = "target" action = "deploy" arguments = { tag = "input://tag" } }.'
    )
    for name in sorted(given.keys() - {"requirement", "action", "arguments"}):
        report.error(place, "invalid-effect", f"{ACTION} takes no {shorten(name)}", remedy)
    for name in ("requirement", "action") if json or not reader.has("config") else ():
        if not (isinstance(text := given.get(name), str) and text) or is_reference(text, _SCHEMES):
            report.error(place, "invalid-effect", f"{ACTION} has no fixed {name}", remedy)
    _check_paths(given.get("arguments"), place, report)
    arguments = encode(given["arguments"]).decode() if "arguments" in given else None
    scope.actions.append((str(given.get("requirement")), str(given.get("action")), place))
    return ResourceAction(id, str(given.get("requirement")), str(given.get("action")), arguments)


def check_argument(
    kind: type[Arguments], name: str, value: object, what: str, place: Place, report: Report
) -> None:
    try:
        read_argument(kind, name, value, what)
    except CtrlflowError as error:
        report.refusal(place, "invalid-effect", error)


def _arguments(
    capability: str, config: dict[str, Any], places: dict[str, Any], report: Report
) -> dict[str, Any]:
    kind, arguments = CAPABILITIES[capability], {}
    for written, value in config.items():
        name, place = parameter_name(written), places[written]
        _check_paths(value, place, report)
        if name not in parameters(kind):
            remedy = suggest(name, parameters(kind), f"It takes {', '.join(parameters(kind))}.")
            report.error(place, "invalid-effect", f"{capability} takes no {shorten(name)}", remedy)
        elif name in arguments:
            report.error(place, "invalid-effect", f"{name} is given in two spellings", "Keep one of the two.")
        elif not is_reference(value, _SCHEMES):
            check_argument(kind, name, value, capability, place, report)
        elif name == "name":
            remedy = "Give a fixed name, and put what differs from call to call into key."
            report.error(place, "invalid-effect", "The name is taken from the input", remedy)
        arguments[name] = value
    return arguments


def _check_paths(value: object, place: Place, report: Report) -> None:
    for text in strings_in(value):
        if is_reference(text, _SCHEMES) and not is_path(text):
            remedy = 'Give keys and indexes with a / between them, as in "input://lines/0/id".'
            report.error(place, "invalid-input-ref", f'"{shorten(text)}" is no path', remedy)


def _check_complete(capability: str, config: dict[str, Any], reader: Reader, in_for_each: bool) -> None:
    place, report = reader.place("config"), reader.report
    for name, field in parameters(CAPABILITIES[capability]).items():
        if field.required and name not in config and name not in FROM_INPUT[capability]:
            remedy = f'Add {name} = "…" to its config.'
            report.error(place, "invalid-effect", f"{capability} has no {name}", remedy)
    from_input = "key" in FROM_INPUT[capability] and "key" not in config
    if in_for_each and not from_input and not is_reference(config.get("key"), _SCHEMES):
        message = f"In a ForEach, {capability} needs a key that tells the items apart"
        report.error(place, "effect-key-missing", message, 'Add key = "input://id" to its config.')
