"""The input of `chat` and `extract`, as a conversation."""

from typing import Any

from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.faults import Fault


def messages_of(input: Any, operation: str) -> list[Any]:
    given = {"prompt": input} if isinstance(input, str) else input
    if isinstance(given, dict):
        if others := sorted(given.keys() - {"system", "prompt", "messages", "schema"}):
            message = (
                f"The input of {operation} has the unknown field {shorten(others[0])!r}. Put text into "
                'its "prompt", and settings of the model into the request\'s "config".'
            )
            raise Fault("invalid-effect", message, retryable=False)
        system, prompt, messages = given.get("system"), given.get("prompt"), given.get("messages", [])
        texts = all(isinstance(text, str | None) for text in (system, prompt))
        if (
            texts
            and isinstance(messages, list)
            and all(isinstance(m, dict) for m in messages)
            and (prompt or messages)
        ):
            before = [{"role": "system", "content": system}] if system else []
            return [*before, *messages, *([{"role": "user", "content": prompt}] if prompt else [])]
    raise Fault(
        "invalid-effect",
        f'The input of {operation} is no prompt. Give a string, or an object with a "prompt" string or a '
        'list of "messages", and perhaps a "system" string.',
        retryable=False,
    )
