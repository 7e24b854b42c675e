"""Reads what a caller or an Automation asks for when it creates an Issue, or submits a result."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw

from ctrlflow.definitions.accounts import read_account
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.projects import read_name
from ctrlflow.definitions.values import nested_deeper, to_value
from ctrlflow.definitions.workforce.definitions import MOST_MEMBERS, read_assignee
from ctrlflow.definitions.workforce.messages import OpenIssue, Submit

LONGEST_GOAL = 1000
MOST_DEPENDENCIES = 100
_DEPTH_IN_INPUT = 3  # at most, of an Issue's data in the input of an attempt's run

Id = Annotated[str, Meta(min_length=1, max_length=300, pattern=r"^[^\x00]*$")]
Number = Annotated[int, Meta(ge=1, le=2**53)]
T = TypeVar("T")


class _Fields(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    pass


class _Creation(_Fields):
    workflow: Id
    goal: Annotated[str, Meta(min_length=1, max_length=LONGEST_GOAL)] | None = None
    input: Any = {}
    assignees: Annotated[dict[Id, str], Meta(max_length=MOST_MEMBERS)] = {}
    resources: Annotated[dict[Id, str], Meta(max_length=MOST_MEMBERS)] = {}
    depends_on: Annotated[list[Id], Meta(max_length=MOST_DEPENDENCIES)] = []
    owner: str | None = None
    requester: str | None = None


class _Submission(_Fields):
    issue: Id
    result: Any = {}
    attempt: Number | None = None
    state: Id | None = None
    revision: Id | None = None


def issue_not_found(id: str) -> CtrlflowError:
    """Also for one that the caller may not know of."""
    return CtrlflowError("issue-not-found", f"There is no Issue {id!r}. `ctrlflow issue list` shows them.")


def read_creation(fields: Mapping[str, object], limits: Limits) -> OpenIssue:
    given = _read(fields, _Creation, "The Issue")
    if given.requester is None and "requester" in fields:
        raise CtrlflowError(
            "invalid-account", "The requester is null, which would bar nobody. Name a person."
        )
    return OpenIssue(
        given.workflow,
        given.goal or given.workflow,
        small(given.input, "The input", limits),
        {slot: read_assignee(assignee) for slot, assignee in given.assignees.items()},
        {requirement: read_name(name, "Resource") for requirement, name in given.resources.items()},
        tuple(dict.fromkeys(given.depends_on)),
        None if given.owner is None else read_account(given.owner),
        None if given.requester is None else read_account(given.requester, "user"),
    )


def read_submission(fields: Mapping[str, object], limits: Limits) -> tuple[str, Submit]:
    """With its Issue's id."""
    given = _read(fields, _Submission, "The submission")
    if given.attempt is None and given.state is None:
        message = (
            "The submission has neither an attempt nor a state, and so might answer a later turn. Give one."
        )
        raise CtrlflowError("invalid-request", message)
    return given.issue, Submit(
        small(given.result, "The result", limits), given.attempt, given.state, given.revision
    )


def small(data: object, what: str, limits: Limits) -> Raw:
    value = to_value(data, what, limits, "invalid-request")
    check_small(value.json, what, limits)
    return value.raw


def check_small(json: bytes, what: str, limits: Limits) -> None:
    if len(json) > limits.max_issue_bytes:
        raise CtrlflowError(
            "value-too-large",
            f"{what} is {len(json):,} bytes as JSON, and the limit is {limits.max_issue_bytes:,}. "
            f"Keep the data elsewhere and give its address, or raise {setting('max_issue_bytes')}.",
        )
    if nested_deeper(json, deepest := max(0, limits.max_value_depth - _DEPTH_IN_INPUT)):
        raise CtrlflowError("value-too-large", f"{what} is nested more than {deepest} deep. Flatten it.")


def _read(fields: Mapping[str, object], type: type[T], what: str) -> T:
    try:
        return msgspec.convert({name: value for name, value in fields.items() if value is not None}, type)
    except msgspec.ValidationError as error:
        raise CtrlflowError("invalid-request", f"{what} is not valid: {error}. Correct that field.") from None
