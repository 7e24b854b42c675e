"""The Facts that one call has emitted, which are committed with its result or not at all."""

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.messages import Publish
from ctrlflow.definitions.values import too_large


class Emitted:
    def __init__(self, limits: Limits) -> None:
        self.facts: list[tuple[str, Publish]] = []
        self._limits = limits
        self._bytes = 0

    def add(self, type: str, fact: Publish) -> None:
        most, size = self._limits.max_step_facts, self._bytes + len(fact.data)
        if len(self.facts) >= most:
            raise CtrlflowError(
                "too-many-facts",
                f"One step or instant call may emit {most:,} Facts. Spread them over the steps of a durable "
                f"flow, or raise {setting('max_step_facts')}.",
            )
        if size > self._limits.max_value_bytes:
            raise too_large("The data of one call's Facts together", size, self._limits)
        self.facts.append((type, fact))
        self._bytes = size
