"""The error that a caller sees when ctrlflow refuses a request."""


class CtrlflowError(Exception):
    """A refusal, with a stable `code` and a `message` that gives the place, the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
