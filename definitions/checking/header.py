"""What every root has: a dotted name, its metadata, and perhaps a config."""

from ctrlflow.definitions.checking.config import Resolver, report_bare_word
from ctrlflow.definitions.checking.documents import Documents
from ctrlflow.definitions.checking.domains import DataChecker, entries
from ctrlflow.definitions.checking.profiles import a, is_fqn
from ctrlflow.definitions.checking.reading import Reader
from ctrlflow.definitions.diagnostics import Report, shorten
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.xnl.tree import Element, Scalar, Word

API_VERSION = "depa.flows/v1"
METADATA = ("apiVersion", "version")


def check_header(root: Element, limits: Limits, report: Report) -> str:
    """Returns its version."""
    if not is_fqn(root.id or ""):
        message = f"#{shorten(root.id)} is not a dotted name" if root.id else f"{root.tag} has no #id"
        report.error(root, "container-id-not-fqn", message, "Write one such as #shop.Fulfil.")
    check_length(root, limits, report)
    api_version = _metadata(root, "apiVersion", API_VERSION, report)
    if api_version != API_VERSION:
        place, message = root.metadata["apiVersion"].value, f"apiVersion is {shorten(api_version)}"
        report.error(place, "unsupported-api-version", message, f'Write "{API_VERSION}".')
    return _metadata(root, "version", "1.0.0", report)


def check_length(element: Element, limits: Limits, report: Report) -> None:
    if len(element.id or "") > limits.max_id_length:
        message = f"This id is longer than {limits.max_id_length} characters"
        report.error(element, "id-too-long", message, f"Shorten it, or raise {setting('max_id_length')}.")


def use_config(root: Reader, documents: Documents, resolver: Resolver) -> None:
    config, declaration = (
        root.reader(documents.domains[tag]) if tag in documents.domains else None
        for tag in ("Config", "ConfigDef")
    )
    given = entries(config, "ConfigEntry")
    defs = entries(declaration, "ConfigEntryDef") if declaration else None
    if "Config" not in documents.broken:
        resolver.use(given)
        DataChecker(resolver, root.report).config(given, defs)


def use_only_config(root: Reader, documents: Documents, resolver: Resolver) -> None:
    """For a root that is no flow. As a manifest, it is given the files that a flow was meant to have."""
    use_config(root, documents, resolver)
    for tag, domain in documents.domains.items():
        if tag in ("Config", "ConfigDef"):
            root.child(tag)
        elif tag not in root.element.children:
            message = f"The folder's manifest is {a(root.element.tag)}, which has no {tag}"
            remedy = f"Give the {root.element.tag}'s file another name, or remove this one."
            root.report.error(domain, "facet-not-allowed", message, remedy)


def _metadata(root: Element, name: str, example: str, report: Report) -> str:
    value = root.metadata[name].value if name in root.metadata else None
    if isinstance(value, Scalar) and value.value not in ("", None) and not isinstance(value.value, bool):
        return str(value.value)
    if isinstance(value, Word):
        report_bare_word(value, report)
    else:
        message, remedy = f"{root.tag} has no {name}", f'Write {name}="{example}" after the id.'
        report.error(value or root, "container-missing-meta", message, remedy)
    return example
