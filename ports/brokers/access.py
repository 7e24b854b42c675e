"""How to prove who we are to a NATS server, beyond a user and password in its URL."""

from pathlib import Path

import msgspec


class NatsAccess(msgspec.Struct, frozen=True):
    """Files, read again for each connection so that they can be rotated."""

    creds: Path | None = None  # a user's JWT and NKey seed
    nkey: Path | None = None  # a user's NKey seed
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
