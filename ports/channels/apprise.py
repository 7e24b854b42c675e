"""Outside channels by Apprise, which knows mail, webhooks and a hundred chat services by their URLs."""

import asyncio
from collections.abc import Mapping

import apprise

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.channel import Channel, Sent
from ctrlflow.ports.runners.threads import Threads

_SEND_S = 60.0
_MOST_THREADS = 64


class AppriseChannels:
    def __init__(self, channels: Mapping[str, Channel], urls: Mapping[str, str], place: str) -> None:
        self.by_name = channels
        self._urls = urls
        self._threads = Threads("ctrlflow-channel", _MOST_THREADS)
        for name, url in urls.items():
            if len(apprise.Apprise(url)) != 1:
                raise CtrlflowError(
                    "invalid-setting",
                    f"The url of the channel {name} in {place} is not one address that Apprise knows. "
                    "Give one such as mailtos://USER:PASSWORD@HOST?to=ADDRESS or jsons://HOST/PATH.",
                )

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
        title = " ".join(title.split())
        result = apprise.Apprise(url).notify(body or title, title, body_format=apprise.NotifyFormat.TEXT)
        if result:
            return Sent("delivered")
        if result.status == apprise.AppriseResultStatus.TIMEOUT:
            return Sent("unknown", "The service did not answer in time.")
        # Apprise's own words may hold the address, and with it a password.
        return Sent(
            "failed", "The service refused it, or could not be reached. Try its url with `apprise -vv`."
        )
