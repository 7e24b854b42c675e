"""All that bindings need to know for the messages in hand, read before they decide."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import structlog

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.fact_types import OURS, matches
from ctrlflow.definitions.firings import Json, Verdict, cause_of, judge, read_effect
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import NULL, Cause, Message, Occurred, Refire
from ctrlflow.definitions.values import decode
from ctrlflow.ports.store import Binding, Store

log = structlog.get_logger()

_MOST_REMEMBERED = 20_000


class Deployed(NamedTuple):
    revision: str
    automation: Automation


def read_binding(binding: Binding) -> Deployed:
    return Deployed(binding.revision, msgspec.json.decode(binding.automation, type=Automation))


def seen_key(binding: str, firing: str, attempt: int = 1) -> tuple[str, str]:
    return f"automation/{binding}", firing if attempt == 1 else f"{firing}/{attempt}"


async def whole_fact(event: bytes | msgspec.Raw, store: Store) -> Json:
    """With the large values in place that one of the runtime's own shows by their hashes."""
    fact: Json = decode(event)
    if fact["type"].startswith(OURS):
        data = fact["data"]
        names = {name.removesuffix("Ref"): data[name]["sha256"] for name in data if name.endswith("Ref")}
        found = await store.values(set(names.values()))
        data |= {name: decode(found[digest]) for name, digest in names.items() if digest in found}
    return fact


class Dossier:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store = store
        self._limits = limits
        self._by_revision: dict[str, Deployed] = {}
        self.deployed: dict[str, Deployed | Exception] = {}  # by name
        self.verdicts: dict[str, tuple[Cause, Verdict] | Exception] = {}  # by message
        self.seen: set[tuple[str, str]] = set()

    async def read(self, messages: Sequence[Message]) -> None:
        """What is damaged is noted as its error, so that it fails one binding and not the whole turn."""
        self.deployed, self.verdicts, keys = {}, {}, set()
        for binding in await self._store.bindings({message.to for message in messages}):
            try:
                self.deployed[binding.name] = self._by_revision.get(binding.revision) or self._note(binding)
            except ValueError as error:
                self.deployed[binding.name] = error
        for message in messages:
            if isinstance(deployed := self.deployed.get(message.to), Deployed):
                try:
                    found = await self._judge(message, deployed.automation)
                except (ValueError, LookupError, TypeError, RecursionError) as error:
                    self.verdicts[message.id] = error
                    continue
                if found:
                    self.verdicts[message.id] = found
                    keys.add(seen_key(message.to, found[1].firing))
                if isinstance(body := message.body, Refire):
                    keys.add(seen_key(message.to, body.firing.id, body.firing.attempt))
        self.seen = await self._store.seen(sorted(keys))

    async def _judge(self, message: Message, automation: Automation) -> tuple[Cause, Verdict] | None:
        body = message.body
        if isinstance(body, Refire) and body.effect != NULL:
            order = read_effect(decode(body.effect), message.to, body.firing.id, self._limits)
            return body.firing.cause, Verdict(body.firing.id, order)
        if not isinstance(body, Occurred | Refire):
            return None
        fact = await whole_fact(body.fact, self._store)
        # A deploy may have changed what it listens to, since it was told of this.
        if isinstance(body, Occurred) and not (automation.fact and matches(automation.fact, fact["type"])):
            return None
        return cause_of(fact), judge(automation, fact, self._limits)

    def _note(self, binding: Binding) -> Deployed:
        if len(self._by_revision) >= _MOST_REMEMBERED:
            self._by_revision.clear()
        self._by_revision[binding.revision] = deployed = read_binding(binding)
        return deployed
