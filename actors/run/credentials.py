"""Gives a call the secrets that its Issue binds, and keeps them out of all that is stored or logged."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

import structlog
from msgspec.structs import replace

from ctrlflow.actors.effects.drafts import Desk, Writes
from ctrlflow.actors.run.briefs import read_brief, resource_in
from ctrlflow.actors.run.commands import Answer, Identity, Outcome
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.values import decode, encode
from ctrlflow.ports.vault import SHORTEST, Vault

_HIDDEN = "[secret]"
_PIECE = 12  # characters. So much of a value is hidden by itself, since long texts are cut and indented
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
        self._forms = sorted({form for value in values for form in _forms_of(value)}, key=len, reverse=True)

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
            told = {name: getattr(outcome, name) for name in ("code", "message", "data", "traceback")}
            return (
                replace(outcome, **{n: self.hidden(each) for n, each in told.items()})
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
            return {self._hidden_key(key): self.hidden(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.hidden(each) for each in data]
        if data is None or isinstance(data, int | float):
            return _HIDDEN if str(data) in self._forms else data
        text = data if isinstance(data, str) else repr(data)
        for form in self._forms:
            text = text.replace(form, _HIDDEN)
        kept, end = list[str](), 0
        for at in range(len(text) - _PIECE + 1):
            if text[at : at + _PIECE] in self._pieces:
                kept += [text[end:at], _HIDDEN] if at > end or not kept else []
                end = at + _PIECE
        return "".join(kept) + text[end:]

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

    @cached_property
    def _pieces(self) -> set[str]:
        return {form[at : at + _PIECE] for form in self._forms for at in range(len(form) - _PIECE + 1)}

    def _hidden_key(self, key: object) -> object:
        return self.hidden(repr(key) if isinstance(key, tuple) else key)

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


def _forms_of(value: str) -> set[str]:
    """As it is, and as it would be within JSON text, a repr or a URL."""
    value = value.strip() if len(value.strip()) >= SHORTEST else value  # as code may well do
    quoted = encode(value).decode(), json.dumps(value), repr(value), repr(value.encode())[1:]
    return {value, quote(value), quote(value, safe=""), *(each[1:-1] for each in quoted)}


def _stored_of(answer: Answer) -> list[bytes]:
    written = [value.json for value in (answer.writes or {}).values() if value]
    return [answer.value.json, *written, encode(answer.emitted)]
