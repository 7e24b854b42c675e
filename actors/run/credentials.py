"""Gives a call the secrets that its Issue binds, and keeps them out of all that is stored or logged."""

from collections.abc import Mapping
from typing import Any

import structlog

from ctrlflow.actors.effects.drafts import Desk, Writes
from ctrlflow.actors.run.briefs import read_brief, resource_in
from ctrlflow.actors.run.commands import Answer, Identity, Outcome
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.values import Value, decode, encode
from ctrlflow.ports.vault import Vault

_HIDDEN = "[secret]"
_LEAKED = (
    "would hold the value of a secret, which is never stored. Leave it out, or call runtime.secret again "
    "later."
)


class Credentials:
    """All are read before the call, since its code may have kept a value from an earlier one."""

    def __init__(self, run: Identity, vault: Vault) -> None:
        self._brief = run.brief
        self._found: dict[str, str | CtrlflowError] = {}
        for name in {bound.secret for bound in read_brief(run.brief).resources.values() if bound.secret}:
            try:
                self._found[name] = vault.read(run.project, name)
            except CtrlflowError as error:
                self._found[name] = error
        values = [value for value in self._found.values() if isinstance(value, str)]
        # As it is, and as it would be within JSON text or a repr.
        forms = {form for v in values for form in (v, encode(v).decode()[1:-1], repr(v)[1:-1])}
        self._forms = sorted(forms, key=len, reverse=True)

    def secret(self, requirement: object) -> str:
        bound = resource_in(self._brief, requirement)
        if bound.secret is None:
            message = (
                f"The Resource {bound.name} is no credential. Read its properties with runtime.resource."
            )
            raise CtrlflowError("secret-unavailable", message)
        if isinstance(found := self._found[bound.secret], CtrlflowError):
            raise found
        return found

    def screen(self, outcome: Outcome, path: str) -> Outcome:
        if isinstance(outcome, FaultRecord):
            return (
                FaultRecord.of(Value(encode(self.hidden(decode(outcome.as_value().json)))))
                if self._forms
                else outcome
            )
        if self._is_in(_stored_of(outcome)):
            return FaultRecord("secret-leaked", f"The step's result, state or Facts {_LEAKED}", False, path)
        return outcome

    def check(self, writes: Writes) -> None:
        if self._is_in([*(record.data for record in writes.records.values()), encode(writes.messages)]):
            raise CtrlflowError("secret-leaked", f"The effect's record {_LEAKED}")

    def hidden(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            return {self.hidden(key): self.hidden(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.hidden(each) for each in data]
        if data is None or isinstance(data, int | float):
            return _HIDDEN if str(data) in self._forms else data
        text = data if isinstance(data, str) else repr(data)
        for form in self._forms:
            text = text.replace(form, _HIDDEN)
        return text

    def logger(self, inner: Any) -> Any:
        def hide(_logger: object, _level: str, event: Any) -> Any:
            return self.hidden(event)

        return (
            structlog.wrap_logger(inner, [structlog.processors.format_exc_info, hide])
            if self._forms
            else inner
        )

    def guard(self, desk: Desk) -> Any:
        return _GuardedDesk(desk, self) if self._forms else desk

    def _is_in(self, texts: list[bytes]) -> bool:
        return any(encode(form)[1:-1] in text for form in self._forms for text in texts)


class _GuardedDesk:
    def __init__(self, desk: Desk, credentials: Credentials) -> None:
        self._desk = desk
        self._credentials = credentials

    def __getattr__(self, name: str) -> Any:
        return getattr(self._desk, name)

    async def commit(self, writes: Writes) -> bool:
        self._credentials.check(writes)
        return await self._desk.commit(writes)

    async def tell(self, what: str, data: Mapping[str, object]) -> None:
        await self._desk.tell(what, self._credentials.hidden(decode(encode(data))))


def _stored_of(answer: Answer) -> list[bytes]:
    written = [value.json for value in (answer.writes or {}).values() if value]
    return [answer.value.json, *written, encode(answer.emitted)]
