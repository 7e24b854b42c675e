"""The NATS subjects, and how users' text goes into and comes out of them."""

import re
from urllib.parse import unquote

from ctrlflow.definitions.errors import CtrlflowError

RUN_VERBS = ("start", "signal", "cancel")  # those whose subjects name a run
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")


def token(text: str) -> str:
    """`text` as one subject token, so that no dot, wildcard or space in it means anything to NATS."""
    return _UNSAFE.sub(lambda run: "".join(f"%{byte:02X}" for byte in run[0].encode()), text)


def _tokens(dotted: str) -> str:
    return ".".join(map(token, dotted.split(".")))


class Subjects:
    def __init__(self, prefix: str = "ctrlflow") -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}(\.[A-Za-z0-9_-]{1,64}){0,3}", prefix):
            raise CtrlflowError(
                "invalid-setting",
                f"The prefix {prefix!r} cannot begin a subject. "
                "Use up to four dotted words of letters, digits, _ and -, such as shop.flows.",
            )
        self.prefix = prefix
        self.correlate = f"{prefix}.correlate"
        self.marker = f"{prefix}.internal.marker"
        self.members = f"{prefix}.internal.members"
        self.all_events = f"{prefix}.events.>"
        # What the ingress stream captures.
        addressed = (f"{prefix}.{verb}.>" for verb in (*RUN_VERBS, "fact"))
        self.ingress = (*addressed, self.correlate, self.marker)

    def outside(self, verb: str, to: str) -> str:
        """`to` is a run's id, or a Fact's type."""
        if verb == "correlate":
            return self.correlate
        return f"{self.prefix}.{verb}.{_tokens(to) if verb == 'fact' else token(to)}"

    def read_outside(self, subject: str) -> tuple[str, str]:
        """The verb, and the run id or type, of a subject that `outside` or any sender made."""
        verb, _, run = subject.removeprefix(f"{self.prefix}.").partition(".")
        try:
            return verb, unquote(run, errors="strict")
        except UnicodeDecodeError:
            raise CtrlflowError(
                "invalid-id",
                "The end of the subject is not percent-encoded UTF-8. Write a literal % as %25.",
            ) from None

    def mailbox(self, partition: int, kind: str, id: str) -> str:
        return f"{self.prefix}.mailbox.{partition}.{kind}.{token(id)}"

    def mailboxes(self, partition: int) -> str:
        return f"{self.prefix}.mailbox.{partition}.>"

    def events(self, kind: str, id: str) -> str:
        """What the subjects of one actor's events begin with."""
        return f"{self.prefix}.events.{kind}.{token(id)}."

    def fact_events(self, type: str) -> str:
        """For a Fact that is not the runtime's own."""
        return f"{self.prefix}.events.fact.{_tokens(type)}"

    def api(self, verb: str) -> str:
        return f"{self.prefix}.api.{verb}"

    def replies(self, listener: str) -> str:
        """Where a worker hears the answers to its markers and messages."""
        return f"{self.prefix}.internal.reply.{listener}"
