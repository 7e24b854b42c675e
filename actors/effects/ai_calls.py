"""Calls to a model, or to the host's own handlers: each is paid for once, and is a Fact of its run."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from ctrlflow.actors.effects.journal import Effect, Journal, Pass
from ctrlflow.actors.effects.outfit import Outfit
from ctrlflow.actors.effects.sites import Site, digest
from ctrlflow.definitions.capabilities import Name
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.values import decode, to_value
from ctrlflow.definitions.verdicts import Verdict
from ctrlflow.ports.model import OPERATIONS, Reply

Json = dict[str, Any]

_MATCH_CONFIG = {"temperature": 0}


class Request(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    effect_id: Name
    operation: Name
    input: Any
    config: dict[str, Any] | None = None


class AiCalls:
    def __init__(self, runtime: object, path: str, flow: str, journal: Journal, outfit: Outfit) -> None:
        self._runtime = runtime
        self._path = path
        self._flow = flow
        self._journal = journal
        self._outfit = outfit
        self._asked = Counter[str]()
        self.materials: dict[str, str] = {}  # the hash of each Resource that this step has read so far

    def can(self, operation: str) -> bool:
        return operation in self._outfit.operations or (operation in OPERATIONS and bool(self._outfit.model))

    async def invoke(self, given: object) -> Any:
        request = self._read(given)
        self._asked[asked := digest(request)] += 1  # the same question twice is two calls
        site = Site(
            self._flow, self._journal.occurrence, "ai", request.effect_id, f"{asked} {self._asked[asked]}"
        )
        about = self._about(site.id, request.effect_id, request.operation, self.materials)

        async def act(draft: Pass, verdict: Verdict) -> Json:
            return await self._ask(request.operation, request.input, request.config or {}, about)

        outcome = await self._journal.perform(Effect(site, None, act, outside=True, private=True))
        await self._tell(about, outcome.result, outcome.replayed)
        return outcome.result["output"]

    async def match(self, name: str, question: object) -> object:
        """Its verdict is journaled, and so it need not be."""
        about = self._about(digest((self._journal.occurrence, question)), name, "match", {})
        answer = await self._ask("chat", question, _MATCH_CONFIG, about)
        await self._tell(about, answer, replayed=False)
        return answer["output"]

    def _read(self, given: object) -> Request:
        try:
            request = msgspec.convert(
                decode(to_value(given, "The request", self._journal.limits, "invalid-effect").json), Request
            )
        except msgspec.ValidationError as error:
            example = '{"effectId": "triage", "operation": "chat", "input": "Hello"}'
            raise CtrlflowError(
                "invalid-effect", f"The request is not valid: {error}. Give one like {example}."
            ) from None
        if not self.can(request.operation):
            remedy = f"Register it with Engine(ai_operations={{{request.operation!r}: ...}})."
            if request.operation in OPERATIONS:
                remedy = (
                    "Set CTRLFLOW_AI_URL to an OpenAI-compatible endpoint, such as "
                    "http://127.0.0.1:11434/v1 for Ollama, and CTRLFLOW_AI_MODEL to a model's name. If it "
                    "needs a key, set CTRLFLOW_AI_API_KEY."
                )
            message = f"This worker has no model or handler for {request.operation!r}. {remedy}"
            raise CtrlflowError("runtime-capability-unavailable", message)
        return request

    async def _ask(self, operation: str, input: Any, config: Json, about: Json) -> Json:
        began = time.monotonic()
        try:
            reply = await self._answer(operation, input, dict(config))
            output = to_value(reply.output, f"The output of {operation}", self._journal.limits)
        except Exception as error:
            code = error.code if isinstance(error, Fault | CtrlflowError) else "code-error"
            await self._tell(
                about, {"model": None, "tokens": None, "ms": _ms_since(began), "faultCode": code}, False
            )
            raise
        counted = reply.input_tokens is not None or reply.output_tokens is not None
        tokens = {"input": reply.input_tokens, "output": reply.output_tokens} if counted else None
        return {"output": decode(output.json), "model": reply.model, "tokens": tokens, "ms": _ms_since(began)}

    async def _answer(self, operation: str, input: Any, config: Json) -> Reply:
        if handler := self._outfit.operations.get(operation):
            if isinstance(output := await handler(self._runtime, input, config), Fault):
                raise output
            return Reply(output)
        assert self._outfit.model
        return await self._outfit.model.perform(operation, input, config)

    def _about(self, call: str, effect_id: str, operation: str, materials: Mapping[str, str]) -> Json:
        used = [{"id": id, "sha256": hash} for id, hash in materials.items()]
        return {
            "path": self._path,
            "call": call,
            "effectId": effect_id,
            "operation": operation,
            "materials": used,
        }

    async def _tell(self, about: Json, answer: Json, replayed: bool) -> None:
        told = {name: answer.get(name) for name in ("model", "tokens", "ms", "faultCode")}
        await self._journal.desk.tell("ai.called", about | told | {"replayed": replayed})


def _ms_since(began: float) -> int:
    return round(1000 * (time.monotonic() - began))
