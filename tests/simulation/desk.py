"""Callers of the API. Each request goes to the real operations of any one worker, and is written down."""

import asyncio
import json
from dataclasses import dataclass
from math import inf

from ctrlflow.definitions.values import encode

# After these, a request may or may not have been carried out.
_IN_DOUBT = ("store-unavailable", "broker-unavailable", "worker-stopped", "mailbox-full", "ingress-full")


@dataclass
class Asked:
    verb: str
    request: object
    began: float
    ended: float = inf
    answer: dict | None = None

    @property
    def refusal(self):
        code = (self.answer or {}).get("error", {}).get("code")
        return None if code in _IN_DOUBT else code

    @property
    def accepted(self):
        return bool(self.answer) and "error" not in self.answer and self.answer.get("status") != "pending"


class Desk:
    def __init__(self, cluster):
        self._cluster = cluster
        self._time = asyncio.get_running_loop().time
        self.log = []

    async def any_worker(self):
        while not (workers := [process for process in self._cluster.workers if process.role == "worker"]):
            await asyncio.sleep(0.25)
        return self._cluster.random.choice(workers)

    async def ask(self, verb, request):
        process, data, note = await self.any_worker(), encode(request), self._cluster.ledger.note
        self.log.append(asked := Asked(verb, request, self._time()))
        note(f"{process.name} is asked {verb} {data.decode()}")
        answer = await process.serve(lambda: process.operations.answer(verb, data))
        asked.ended, asked.answer = self._time(), answer and json.loads(answer)
        note(f"{process.name} answers {verb}: {asked.refusal or ('yes' if asked.accepted else 'perhaps')}")
        return asked

    async def insist(self, verb, request):
        """For a request that is safe to repeat: until there is no doubt what became of it."""
        while not ((asked := await self.ask(verb, request)).accepted or asked.refusal):
            await asyncio.sleep(0.4)
        return asked

    def asked(self, prefix):
        return [asked for asked in self.log if asked.verb.startswith(prefix)]
