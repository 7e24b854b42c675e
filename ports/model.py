"""What ctrlflow needs from a language model."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from ctrlflow.definitions.faults import Fault

OPERATIONS = ("chat", "extract")


class Reply(NamedTuple):
    output: Any
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False  # at its limit of tokens


class UnusableReply(Fault):
    """One that has been paid for all the same."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__("model-reply-invalid", message)
        self.reply = reply


class Model(Protocol):
    async def perform(self, operation: str, input: Any, config: Mapping[str, Any]) -> Reply:
        """`chat` gives text, and `extract` data that fits its input's schema. It is tried once.

        Raises only Fault, which is retryable if asking again may help, and never holds the key.
        """

    async def close(self) -> None: ...
