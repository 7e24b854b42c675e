"""`runtime.state`."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.plan import StateField
from ctrlflow.definitions.values import Value, decode, encode, to_value


class State(MutableMapping[str, Any]):
    """A run's state as one call sees it. Nobody else sees its changes until its result is committed."""

    def __init__(
        self, committed: Mapping[str, Value], fields: Mapping[str, StateField], limits: Limits
    ) -> None:
        self._committed = committed
        self._fields = fields
        self._limits = limits
        self._names = dict.fromkeys(sorted(committed))
        self._handed_out: dict[str, Any] = {}  # the code may change these in place
        self._assigned: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._handed_out:
            self._handed_out[name] = decode(self._committed[name].json)
        return self._handed_out[name]

    def __setitem__(self, name: str, data: Any) -> None:
        field = self._fields.get(name)
        if field is None:
            where = f"the StateDef, which has {', '.join(self._fields)}" if self._fields else "a StateDef"
            raise _invalid(f"The state has no field {name!r}. Declare it in {where}.")
        if not field.accepts(data):
            raise _invalid(
                f"The state's {name!r} is declared as {field.type}, and was given a {type(data).__name__}. "
                "Change the value, or the StateDef."
            )
        self._names[name] = None
        self._handed_out[name] = data
        self._assigned.add(name)

    def __delitem__(self, name: str) -> None:
        if name in self._names and not self._fields[name].optional:
            raise _invalid(f"The state's {name!r} cannot be unset. Add ? to its type in the StateDef.")
        del self._names[name]
        self._handed_out.pop(name, None)
        self._assigned.add(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def writes(self) -> dict[str, Value | None]:
        writes: dict[str, Value | None] = dict.fromkeys(sorted(self._assigned - self._names.keys()))
        for name, data in self._handed_out.items():
            value = to_value(data, f"The state's {name!r}", self._limits, "invalid-state")
            if name in self._assigned or encode(decode(self._committed[name].json)) != value.json:
                writes[name] = value
        return writes


def _invalid(message: str) -> Fault:
    return Fault("invalid-state", message, retryable=False)
