"""How much mail one turn takes, so that neither its memory nor its commit grows without bound."""

from collections.abc import Callable, Iterator, Sequence

import msgspec

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.messages import Message

MAIL_PER_TURN = 500
MAIL_BYTES_PER_TURN = 16 * 1024 * 1024

Rows = list[tuple[int, bytes]]

_read_message = msgspec.json.Decoder(Message).decode


class Ration:
    def __init__(self, weight: Callable[[Message], int]) -> None:
        self._weight = weight
        self.messages = MAIL_PER_TURN
        self.bytes = MAIL_BYTES_PER_TURN

    @property
    def spent(self) -> bool:
        return self.messages <= 0 or self.bytes <= 0

    def of_rows(self, rows: Rows) -> tuple[Rows, list[Message], list[tuple[bytes, CtrlflowError]]]:
        """Those that are taken; their messages; and what among them is no message."""
        mail, garbled = [], []
        for _, data in rows:
            if self.bytes <= 0:
                break
            self.bytes -= len(data)
            try:
                mail.append(message := _read_message(data))
                self.bytes -= self._weight(message)
            except ValueError as error:
                garbled.append(
                    (data, CtrlflowError("invalid-message", f"A stored message is damaged: {error}."))
                )
        self.messages -= (taken := len(mail) + len(garbled))
        return rows[:taken], mail, garbled

    def of_arrivals(self, arrivals: Sequence[Message]) -> Iterator[Message]:
        for message in arrivals:
            if self.spent:
                return
            self.messages, self.bytes = self.messages - 1, self.bytes - self._weight(message)
            yield message
