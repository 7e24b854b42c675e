"""A channel's actor: it commits the intent, sends, and commits the outcome. A crash between is `unknown`."""

from collections import OrderedDict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from ctrlflow.actors.delivery.state import Delivery, Header
from ctrlflow.actors.host.actor import Reaction
from ctrlflow.actors.host.passive import PassiveActor
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.messages import Deliver, Message, Settle, Tick
from ctrlflow.ports.channel import Policy, Sent
from ctrlflow.ports.store import NO_FAMILY, Summary

# A crash leaves no more than these in doubt.
_AT_ONCE = 4
_TRIES = 6
_FIRST_BACKOFF_MS, _BACKOFF_FACTOR = 5000, 4
_LOOK_AGAIN_MS = 30_000
_NO_CHANNEL = "Its worker lacks the channel. Start every worker with the same channels file."
_CUT_OFF = "Its worker stopped between sending it and recording that."


class ChannelActor(PassiveActor):
    def __init__(
        self, name: str, header: Header, parts: Sequence[Delivery], policy: Policy | None, limits: Limits
    ) -> None:
        """With no policy, this host lacks the channel, and what is queued waits for one that has it."""
        super().__init__()
        self.header = header
        self._name = name
        self._policy = policy
        self._limits = limits
        self._open = {each.parcel.id: each for each in sorted(parts, key=attrgetter("number"))}
        queued = [each for each in self._open.values() if each.status == "queued"]
        self._ready = OrderedDict((each.number, each) for each in queued if each.not_before is None)
        self._resting = [each for each in queued if each.not_before is not None]
        self._sending: dict[int, Delivery] = {}
        # No command outlasts the copy of the actor that gave it.
        self._cut_off = [each for each in self._open.values() if each.status == "sending"]
        self.unsettled = bool(self._cut_off or (self._is_stuck and not header.look_again_at))

    def receive(self, message: Message, now: int) -> None:
        match body := message.body:
            case Deliver() if body.id not in self._open:
                self._on_deliver(body, message)
            case Settle():
                self._on_settle(body)
            case Tick(reached):
                resting, self._resting = self._resting, []
                for delivery in resting:
                    if delivery.not_before is not None and delivery.not_before <= reached:
                        delivery.not_before, self._ready[delivery.number] = None, delivery
                        self.turn.parts[delivery.key] = delivery
                    else:
                        self._resting.append(delivery)
        self._look_again(now)

    def settle(self, now: int) -> None:
        for delivery in self._cut_off:
            self._conclude(delivery, Sent("unknown", _CUT_OFF), now, backs_off=False)
        self._cut_off, self.unsettled = [], False
        self._look_again(now)

    def take_commands(self, now: int) -> Sequence[tuple[int, Any]]:
        commands = []
        while self._policy and self._ready and len(self._sending) < _AT_ONCE:
            number, delivery = self._ready.popitem(last=False)
            delivery.attempts, delivery.tries_left = delivery.attempts + 1, delivery.tries_left - 1
            self._sending[number] = delivery
            self._become(delivery, "sending")
            commands.append((number, (self._name, delivery.parcel)))
        return commands

    def report(self, command: int, outcome: Sent, now: int) -> None:
        self._conclude(self._sending.pop(command), outcome, now, backs_off=True)

    def summary(self) -> Summary:
        wake_at = min((each.not_before or 0 for each in self._resting), default=None)
        if self._is_stuck:
            return Summary("open", NO_FAMILY, self.unsettled, self.header.look_again_at)
        return Summary("open", NO_FAMILY, bool(self._ready or self._sending or self._cut_off), wake_at)

    @property
    def _is_stuck(self) -> bool:
        return bool(self._ready) and not self._policy

    def _look_again(self, now: int) -> None:
        self.header.look_again_at = now + _LOOK_AGAIN_MS if self._is_stuck else None

    def _on_deliver(self, parcel: Deliver, message: Message) -> None:
        if len(self._open) >= self._limits.max_open_deliveries:
            raise CtrlflowError(
                "too-many-deliveries",
                f"The channel {self._name} has {len(self._open):,} deliveries that are not over. Settle "
                f"those that `ctrlflow delivery list` shows, or raise {setting('max_open_deliveries')}. "
                "Then resend this.",
            )
        self.header.numbered += 1
        self._open[parcel.id] = delivery = Delivery(
            self.header.numbered, parcel, message.origin, tries_left=_TRIES
        )
        self._queue(delivery, None, None if self._policy else _NO_CHANNEL)

    def _on_settle(self, settle: Settle) -> None:
        delivery = self._open.get(settle.id)
        unwanted = delivery and delivery.status == "queued" and settle.outcome == "skipped"
        if not delivery or not (unwanted or delivery.status in ("unknown", "failed")):
            state = f"is {delivery.status}" if delivery else "is over"
            raise CtrlflowError(
                "delivery-settled", f"The delivery {settle.id} {state}, and needs no settling."
            )
        if settle.outcome == "resend":
            delivery.tries_left = _TRIES
            self._queue(delivery, None, "An operator had it sent again.")
        else:
            self._ready.pop(delivery.number, None)
            self._resting = [each for each in self._resting if each is not delivery]
            self._become(delivery, settle.outcome, "An operator said so.")

    def _conclude(self, delivery: Delivery, sent: Sent, now: int, backs_off: bool) -> None:
        """A service can fail after it has acted, so only `resend` tries a failure again."""
        self._become(delivery, sent.status, sent.cause)
        if sent.status != "delivered" and self._policy == "resend" and delivery.tries_left > 0:
            backoff_ms = _FIRST_BACKOFF_MS * _BACKOFF_FACTOR ** (_TRIES - 1 - delivery.tries_left)
            self._queue(
                delivery,
                now + backoff_ms if backs_off else None,
                f"{sent.cause} The channel's setting is resend.",
            )
        elif sent.status == "unknown" and self._policy == "skip":
            self._become(delivery, "skipped", "The channel's setting is skip.")

    def _queue(self, delivery: Delivery, not_before: int | None, cause: str | None = None) -> None:
        delivery.not_before = not_before
        if not_before is None:
            self._ready[delivery.number] = delivery
        else:
            self._resting.append(delivery)
        self._become(delivery, "queued", cause)

    def _become(self, delivery: Delivery, status: Any, cause: str | None = None) -> None:
        parcel = delivery.parcel
        if status in ("delivered", "skipped"):
            del self._open[parcel.id]
            self.turn.parts[delivery.key] = None
        else:
            delivery.status, self.turn.parts[delivery.key] = status, delivery
        data = {
            "id": parcel.id,
            "channel": self._name,
            "notification": parcel.notification,
            "recipient": parcel.recipient,
            "title": parcel.title,
            "status": status,
            "attempts": delivery.attempts,
            "reason": cause,
        }
        self.turn.reactions.append(Reaction(delivery.origin, parcel.notification, (status, data)))
