"""What reaches real servers through Apprise."""

import logging
from contextlib import closing
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from ctrlflow.ports.channel import Channel, Sent
from ctrlflow.ports.channels.apprise import AppriseChannels
from tests.actors.delivery.outside import PASSWORD, begin, standing
from tests.support.nats import free_port


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.fixture
def smtp():
    server = Controller(Mailbox(), "127.0.0.1", free_port(), server_hostname="localhost", ready_timeout=60)
    server.start()
    yield server
    server.stop()


async def send(url, title, body=None):
    with closing(AppriseChannels({"c": Channel(("user:ana",))}, {"c": url}, "the test")) as channels:
        return await channels.send("c", title, body)


async def test_in_a_mail_line_breaks_and_markup_stay_text(world, smtp):
    url = f"mailto://127.0.0.1:{smtp.port}?from=flows@example.com&to=ana@example.com"
    await begin(world, f'[mail]\nurl = "{url}"\nrecipients = ["ana"]')
    title = "Café <b>open</b>\r\nBcc: bo@example.com"
    await world.start(input=[{"to": "ana", "title": title, "body": "<i>1</i> &\n.\n2"}])
    assert await standing(world.engine) == {title: ("delivered", 1)}
    [(recipients, mail)] = smtp.handler
    assert (recipients, mail["Bcc"]) == (["ana@example.com"], None)
    assert mail["Subject"] == "Café <b>open</b> Bcc: bo@example.com"
    assert mail.get_content_type() == "text/plain"
    assert mail.get_content().splitlines() == ["<i>1</i> &", ".", "2"]


@pytest.mark.parametrize(
    ("format", "message"),
    [("text", r"*a* <b> :fire: \n"), ("markdown", r"\*a\* \<b\>"), ("html", "&lt;b&gt;")],
)
async def test_a_body_is_text_in_any_format_that_the_service_wants(webhooks, format, message):
    assert await send(f"{webhooks.url('c')}&format={format}", "T", r"*a* <b> :fire: \n") == Sent("delivered")
    assert message in webhooks.requests[0][1]["message"]


async def test_a_title_of_only_spaces_is_still_sent(webhooks):
    assert await send(webhooks.url("c"), " \n") == Sent("delivered")


async def test_a_send_that_times_out_is_unknown_and_never_gives_the_password(webhooks, caplog):
    caplog.set_level(logging.DEBUG)
    webhooks.answering.clear()
    sent = await send(webhooks.url("c").replace("rto=600", "rto=0.01"), "T")
    assert sent == Sent("unknown", "The service had not answered after 0.01 s.")
    assert "apprise" in caplog.text
    assert PASSWORD not in sent.cause + caplog.text
