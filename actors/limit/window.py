"""When a rate allows the next grant.

The grants of the last period are counted, so no window of that length has too many. They are also spread over
a second, since steps start a little after their grants, and two bursts could then fall into one window.
"""

from collections import deque
from collections.abc import Iterable
from math import ceil

from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.limit.state import Header, Tally

_SPREAD_MS = 1000
_IDLE_CREDIT_MS = 20  # so that at a high rate, steps that come one by one need no tick each
_LEAST_PAUSE_MS = 10  # so that at a high rate, one tick serves several grants


class Window:
    def __init__(self, header: Header, tallies: Iterable[Tally], turn: Turn) -> None:
        self._header = header
        self._turn = turn
        self._tallies = deque(tallies)
        self._grants = sum(tally.grants for tally in self._tallies)

    def begin_queue(self, now: int) -> None:
        """Time lost to a late tick is made up for, but not time in which nobody queued."""
        self._header.paced_until = max(self._header.paced_until, now - _IDLE_CREDIT_MS)

    def change_rate(self, now: int) -> None:
        self._header.paced_until = now

    def take(self, rate: tuple[int, int], now: int) -> int | None:
        """Count a grant, or else say when to ask again."""
        most, period_ms = rate
        header, tallies = self._header, self._tallies
        while tallies and tallies[0].at + period_ms <= now and self._turn.fuel > 0:
            self._turn.fuel -= 1
            self._grants -= tallies[0].grants
            self._turn.drop(tallies.popleft().key)
        if self._grants >= most:
            return tallies[0].at + period_ms
        if header.paced_until > now:
            return max(ceil(header.paced_until), now + _LEAST_PAUSE_MS)
        header.paced_until = max(header.paced_until, now - _SPREAD_MS) + _SPREAD_MS / most
        if not tallies or tallies[-1].at < now:  # the last owner's clock may have been ahead
            header.numbered += 1
            tallies.append(Tally(header.numbered, now, 0))
        tallies[-1].grants += 1
        self._grants += 1
        self._turn.parts[tallies[-1].key] = tallies[-1]
        return None
