"""Outside channels by Apprise, which knows mail, webhooks and a hundred chat services by their URLs."""

import asyncio
import time
from collections.abc import Mapping
from urllib.parse import parse_qs

import apprise

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.channel import Channel, Sent
from ctrlflow.ports.runners.threads import Threads

_SEND_S = 60.0
_SOCKET_S = 50.0  # Apprise's own 4 s would give up on a service that is only slow
_MOST_THREADS = 64
# Apprise does not tell these apart but in its own words, which may hold the address and with it a password.
_FAILED = "The service refused it, or could not be reached. Try its url with `apprise -vv`."


class AppriseChannels:
    def __init__(self, channels: Mapping[str, Channel], urls: Mapping[str, str], place: str) -> None:
        self.by_name = channels
        self._urls = urls
        self._threads = Threads("ctrlflow-channel", _MOST_THREADS)
        for name, url in urls.items():
            if fault := _fault_of(url):
                raise CtrlflowError("invalid-setting", f"The url of the channel {name} in {place} {fault}.")

    async def send(self, channel: str, title: str, body: str | None) -> Sent:
        try:
            async with asyncio.timeout(_SEND_S):
                return await self._threads.call(self._send, self._urls[channel], title, body)
        except TimeoutError:
            return Sent("unknown", f"The service had not answered after {_SEND_S:g} s.")
        except Exception as error:
            return Sent("unknown", f"Apprise failed with a {type(error).__name__}.")

    def close(self) -> None:
        self._threads.close()

    def _send(self, url: str, title: str, body: str | None) -> Sent:
        # On one line, since a title becomes a mail's header.
        title = " ".join(title.split()) or "(no title)"
        # With a time limit of its own, Apprise sends on a thread that the process waits for at exit.
        service = apprise.Apprise(url, asset=apprise.AppriseAsset(service_timeout=0))
        patience_s, began = _patience_of(service[0], url), time.monotonic()
        with service.notify(body or title, title, body_format=apprise.NotifyFormat.TEXT) as result:
            if result:
                return Sent("delivered")
        if time.monotonic() - began >= patience_s:
            return Sent("unknown", f"The service had not answered after {patience_s:g} s.")
        return Sent("failed", _FAILED)


def _patience_of(service: apprise.NotifyBase, url: str) -> float:
    """Sets the time limits that the url leaves open."""
    given = parse_qs(url.partition("?")[2])
    if "rto" not in given:
        service.socket_read_timeout = _SOCKET_S
    if "cto" not in given:
        service.socket_connect_timeout = _SOCKET_S
    return min(service.socket_read_timeout, service.socket_connect_timeout)


def _fault_of(url: str) -> str | None:
    services = apprise.Apprise()
    if not services.add(url) or len(services) != 1:
        return (
            "is not one address that Apprise knows. "
            "Give one such as mailtos://USER:PASSWORD@HOST?to=ADDRESS or jsons://HOST/PATH"
        )
    if services[0].retry:
        return 'has retry, which would send again with no record of it. Use on_unknown = "resend" instead'
    if services[0].optional:
        return "has optional, by which a failure would pass for delivered. Remove that"
    return None
