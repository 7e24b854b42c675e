"""Any endpoint that speaks OpenAI's chat completions: hosted, Ollama, llama.cpp or vLLM."""

import asyncio
from collections.abc import Mapping
from typing import Any

import msgspec
import openai

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.faults import Fault
from ctrlflow.ports.model import Reply
from ctrlflow.ports.models.extraction import Extraction
from ctrlflow.ports.models.prompts import messages_of

_PASSING = (408, 409, 425)  # besides 429 and the 5xx
_OURS = ("messages", "model", "stream", "n")


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class OpenAiModel:
    def __init__(self, base_url: str, model: str, api_key: str | None, timeout_s: float) -> None:
        self._model = model
        self._api_key = api_key
        self._timeout_s = timeout_s
        # With a key in any case, or the client would send OPENAI_API_KEY to whatever endpoint this is.
        # Retries are the flow's, where they are durable and seen.
        self._client = openai.AsyncOpenAI(
            base_url=base_url, api_key=api_key or "none", max_retries=0, timeout=timeout_s
        )

    async def perform(self, operation: str, input: Any, config: Mapping[str, Any]) -> Reply:
        messages, model = messages_of(input, operation), str(config.get("model") or self._model)
        extraction = Extraction(input) if operation == "extract" else None
        body = {name: value for name, value in config.items() if name not in _OURS}
        if extraction:
            messages, body = extraction.instructed(messages), {"response_format": extraction.format} | body
        completion = await self._complete(
            model, messages, {name: v for name, v in body.items() if v is not None}
        )
        choice, usage = completion.choices[0], completion.usage or _Usage()
        if not choice.message.content:
            cause = choice.message.refusal or f"it ended with {choice.finish_reason}"
            raise self._fault("model-reply-invalid", f"The model gave no text: {cause}.")
        output = choice.message.content
        if extraction:
            output = extraction.read(output, cut_off=choice.finish_reason == "length")
        return Reply(output, shorten(completion.model or model), usage.prompt_tokens, usage.completion_tokens)

    async def close(self) -> None:
        await self._client.close()

    async def _complete(self, model: str, messages: list[Any], body: dict[str, Any]) -> _Completion:
        try:
            async with asyncio.timeout(self._timeout_s):  # the client's own is for each read
                response = await self._client.chat.completions.with_raw_response.create(
                    model=model, messages=messages, extra_body=body
                )
        except (TimeoutError, openai.APITimeoutError):
            remedy = "Put the step in a Retry, or raise CTRLFLOW_AI_TIMEOUT."
            raise self._fault(
                "model-timeout", f"The model did not answer in {self._timeout_s:g} s. {remedy}"
            ) from None
        except openai.APIStatusError as error:
            raise self._refusal(error) from None
        except openai.OpenAIError as error:
            cause = type(error.__cause__ or error).__name__
            message = (
                f"The model cannot be reached ({cause}). Check CTRLFLOW_AI_URL, and that its server is up."
            )
            raise self._fault("model-unavailable", message) from None
        try:
            completion = msgspec.json.decode(response.content, type=_Completion)
        except (ValueError, RecursionError) as error:
            message = f"The reply is no chat completion: {error}. Check that CTRLFLOW_AI_URL ends as in /v1."
            raise self._fault("model-reply-invalid", message) from None
        if not completion.choices:
            raise self._fault("model-reply-invalid", "The reply has no choices.")
        return completion

    def _refusal(self, error: openai.APIStatusError) -> Fault:
        status, headers = error.status_code, error.response.headers
        if status in (401, 403):  # what such a reply says may hold a part of the key
            message = f"The model's server answered {status}. Check CTRLFLOW_AI_API_KEY."
            return self._fault("model-refused", message, retryable=False)
        said = f"The model's server answered {status}: {self._without_key(error.message)[:500]}"
        if status != 429 and status < 500 and status not in _PASSING:
            return self._fault("model-refused", said, retryable=False)
        fault = self._fault("model-rate-limited" if status == 429 else "model-unavailable", said)
        for header, scale in (("retry-after", 1000), ("retry-after-ms", 1)):
            if (given := headers.get(header, "")).replace(".", "", 1).isdecimal():
                fault.retry_after_ms = float(given) * scale
        return fault

    def _fault(self, code: str, message: str, retryable: bool = True) -> Fault:
        return Fault(code, self._without_key(message), retryable)

    def _without_key(self, text: str) -> str:
        return text.replace(self._api_key, "[key]") if self._api_key else text
