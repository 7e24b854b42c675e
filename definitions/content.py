"""What the bodies of all messages have in common."""

import msgspec
from msgspec import Raw

NULL = Raw(b"null")


class Content(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", tag=str.lower):
    @property
    def verb(self) -> str:
        return str(self.__struct_config__.tag)


class Caller(msgspec.Struct, frozen=True, omit_defaults=True):
    """One wait of one run, or one attempt of an Issue. No other, in any generation, has its number."""

    run: str  # or the Issue's id
    uid: str
    wait: int
    kind: str = "run"
