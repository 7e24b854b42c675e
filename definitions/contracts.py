"""Contracts: the typed fields that a form, an input, a result or a Resource must have."""

from collections.abc import Mapping

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.paths import describe
from ctrlflow.definitions.plan import StateField

Contract = dict[str, StateField]

_MOST_TOLD = 10


def misfit(contract: Contract, data: object, whole: bool = True, closed: bool = True) -> str | None:
    """What is wrong, if anything. The data may lack fields unless `whole`, and add some unless `closed`."""
    if not isinstance(data, Mapping):
        problems = [f"it is {describe(data)}, and no object"]
    else:
        problems = [f"{shorten(name)!r} is not in it" for name in data if closed and name not in contract]
        for name, field in contract.items():
            if data.get(name) is not None and not field.accepts(data[name]):
                problems.append(f"{name} is {describe(data[name])}, and is declared as {field.type}")
            elif data.get(name) is None and not field.optional and whole:
                problems.append(f"{name} is missing")
    fields = ", ".join(f"{name} ({field})" for name, field in contract.items()) or "no field"
    return f"{'; '.join(problems[:_MOST_TOLD])}. It takes {fields}." if problems else None


def check_fit(contract: Contract | None, data: object, code: str, what: str, whose: str) -> None:
    """With no contract, anything fits."""
    if contract is not None and (problem := misfit(contract, data)):
        raise CtrlflowError(code, f"{what} does not fit the contract of {whose}: {problem}")


def shown(contract: Contract | None) -> dict[str, str] | None:
    return None if contract is None else {name: str(field) for name, field in contract.items()}
