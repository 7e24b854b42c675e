"""Why work does not go on."""

import shlex
from typing import Literal

import msgspec

from ctrlflow.definitions.projects import DEFAULT

Name = Literal["authorization", "readiness", "approval", "attention"]


class Gate(msgspec.Struct, frozen=True, tag_field="is", tag="gate"):
    gate: Name
    code: str
    message: str
    command: str  # that fixes it

    def shown(self) -> dict[str, str]:
        return msgspec.structs.asdict(self)


def command(verb: str, *words: str, project: str = DEFAULT) -> str:
    return shlex.join(["ctrlflow", *verb.split(), *words, *["--project", project] * (project != DEFAULT)])
