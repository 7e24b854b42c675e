import pytest

from ctrlflow.ports.brokers.nats.wire import Message, Wire

STREAM = (
    b"MSG a 1 2\r\n\r\n\r\nPONG\r\nMSG 7 1 8 0\r\n\r\nMSG unheard 2 1\r\nx\r\n"
    b"HMSG c 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\nHMSG d 1 9 12 21\r\nNATS/1.0\r\n\r\nMSG a 1 0\r\n"
)


@pytest.mark.parametrize("step", [1, 2, 7, 30, len(STREAM)])
async def test_messages_are_the_same_however_the_bytes_are_cut(step):
    framer, heard = Wire()._ps, []
    framer.handlers[1] = heard.append
    for at in range(0, len(STREAM), step):
        await framer.parse(STREAM[at : at + step])
    assert heard == [
        Message("a", "", b"", b"\r\n"),
        Message("7", "8", b"", b""),
        Message("c", "", b"NATS/1.0 503\r\n\r\n", b""),
        Message("d", "9", b"NATS/1.0\r\n\r\n", b"MSG a 1 0"),
    ]
    assert [message.status for message in heard] == [None, None, 503, None]
