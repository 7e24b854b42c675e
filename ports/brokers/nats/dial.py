"""From a URL and files of credentials to one open connection, or to the reason why there is none."""

import asyncio
import importlib.util
import re
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from nats.aio.client import RawCredentials
from nats.errors import Error as NatsError
from nats.errors import NoServersError

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.broker import BrokerUnavailable
from ctrlflow.ports.brokers.access import NatsAccess
from ctrlflow.ports.brokers.nats.wire import Wire

_CONNECT_S = 3
_PING_S = 1
_MISSED_PINGS = 4
_SEED = re.compile(r"\bSU[A-Z2-7]{56}\b")
_JWT = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+")


@dataclass(frozen=True)
class Address:
    url: str  # without credentials, so fit to print
    user: str | None = field(default=None, repr=False)  # with no password, a token
    password: str | None = field(default=None, repr=False)
    tls_name: str | None = None


def read_addresses(urls: str) -> list[Address]:
    """The servers in a comma-separated list. One with no credentials has those of the one before."""
    addresses: list[Address] = []
    user = password = None
    for number, text in enumerate(urls.split(","), 1):
        try:
            parts = urlsplit(text.strip() if "://" in text else f"nats://{text.strip()}")
            host, port = parts.hostname, parts.port or 4222
            # Either is the sign of a password cut in two, whose first half would be printed as a port.
            cut = parts.path.strip("/") or parts.query or parts.fragment
            cut_at_comma = number > 1 and "@" in text and "://" not in text
            if parts.scheme not in ("nats", "tls") or not host or cut or cut_at_comma:
                raise ValueError
        except ValueError:
            raise CtrlflowError(
                "invalid-setting",
                f"Address {number} of the NATS URL is malformed. Write nats://HOST:PORT or "
                "tls://USER:PASSWORD@HOST:PORT, with any of , / ? # in a password percent-encoded.",
            ) from None
        if parts.username is not None:
            user, password = unquote(parts.username), parts.password and unquote(parts.password)
        host = f"[{host}]" if ":" in host else host
        addresses.append(Address(f"{parts.scheme}://{host}:{port}", user, password))
    return addresses


async def dial(
    address: Address,
    access: NatsAccess,
    on_error: Callable[[Exception], None],
    on_close: Callable[[], Awaitable[None]],
) -> Wire:
    """A connection that never reconnects by itself, so that what is sent on it has no hidden gap."""
    options = _identity(address, access) | _tls(access)
    wire = Wire()
    reported: Exception | None = None

    async def report(error: Exception) -> None:
        nonlocal reported
        reported = error
        on_error(error)

    try:
        async with asyncio.timeout(_CONNECT_S):
            await wire.connect(
                address.url,
                name="ctrlflow",
                error_cb=report,
                closed_cb=on_close,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=_CONNECT_S,
                ping_interval=_PING_S,
                max_outstanding_pings=_MISSED_PINGS,
                # With no bounds here, sending never suspends. Where it does, nats-py swallows cancellation.
                pending_size=0,
                flusher_queue_size=0,
                skip_subject_validation=True,
                tls_hostname=address.tls_name,
                **options,
            )
            if not wire.is_connected:
                raise ConnectionResetError("it closed the connection")
    except BaseException as error:
        await hang_up(wire)
        if not isinstance(error, OSError | NatsError | ValueError):
            raise
        cause = reported if isinstance(error, NoServersError) and reported else error
        raise BrokerUnavailable(f"Cannot connect to NATS at {address.url}: {_explain(cause)}") from None
    return wire


async def hang_up(wire: Wire) -> None:
    """Close, without waiting long for a peer that has stopped reading."""
    try:
        async with asyncio.timeout(1):
            await wire.close()
    except (OSError, NatsError, RuntimeError):
        pass


def _explain(error: BaseException) -> str:
    text = str(error).removeprefix("nats: ").strip("'")
    if "authorization" in text.lower():
        return "it refused the credentials. Check the user and password in the URL, or the credentials file."
    if isinstance(error, ssl.SSLError) or "tls" in text.lower() or "secure" in text.lower():
        return f"TLS failed ({text}). Check the CA, certificate and key, and that the server uses TLS."
    if isinstance(error, TimeoutError):
        return f"no NATS server answered in {_CONNECT_S} s. Check the address and the network."
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused. Start the server, or check the address."
    return f"{text}. Check the address, and whether the server wants a client certificate."


def _identity(address: Address, access: NatsAccess) -> dict[str, Any]:
    path = access.creds or access.nkey
    if path is None:
        if address.password is None:
            return {"token": address.user}
        return {"user": address.user, "password": address.password}
    if importlib.util.find_spec("nkeys") is None:
        raise CtrlflowError(
            "missing-dependency",
            f"Signing in to NATS with {path} needs the nkeys package. Run: pip install 'nats-py[nkeys]'",
        )
    seed = _find(_SEED, path, "user's NKey seed (SU…)")
    if not access.creds:
        return {"nkeys_seed_str": seed}
    # nats-py reads a file with no JWT for ever, and misreads one with CRLF.
    jwt = _find(_JWT, path, "user JWT")
    return {"user_credentials": RawCredentials(f"BEGIN NATS USER JWT\n{jwt}\nBEGIN USER NKEY SEED\n{seed}\n")}


def _find(pattern: re.Pattern[str], path: Path, what: str) -> str:
    try:
        found = pattern.search(Path(path).read_text("utf-8", errors="replace"))
    except OSError as error:
        raise CtrlflowError(
            "invalid-setting", f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    if not found:
        raise CtrlflowError(
            "invalid-setting",
            f"{path} holds no {what} in UTF-8. Give the file as nsc or nk wrote it, not saved as UTF-16.",
        )
    return found[0]


def _tls(access: NatsAccess) -> dict[str, Any]:
    if access.tls_key and not access.tls_cert:
        raise CtrlflowError("invalid-setting", f"The TLS key {access.tls_key} has no certificate. Give both.")
    if not (access.tls_ca or access.tls_cert):
        return {}
    files = str(access.tls_ca)
    try:
        context = ssl.create_default_context(cafile=access.tls_ca)
        if access.tls_cert:
            files = f"{access.tls_cert} and its key {access.tls_key or 'in that file'}"
            # Given no password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(access.tls_cert, access.tls_key, password="")
    except OSError as error:
        raise CtrlflowError(
            "invalid-setting",
            f"Cannot load {files} for TLS: {error.strerror}. Give unencrypted PEM files, not in UTF-16.",
        ) from None
    return {"tls": context}
