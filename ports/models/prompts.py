"""The input of `chat` and `extract`, as a conversation."""

from typing import Any

from ctrlflow.definitions.faults import Fault


def messages_of(input: Any, operation: str) -> list[Any]:
    given = {"prompt": input} if isinstance(input, str) else input
    if isinstance(given, dict) and given.keys() <= {"system", "prompt", "messages", "schema"}:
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
