"""The limit as a pure actor, whose ticks come late."""

from random import Random

import pytest

from ctrlflow.actors.host.actor import FUEL
from ctrlflow.actors.limit.actor import LimitActor
from ctrlflow.actors.limit.state import Header
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Acquire, Caller, Message, Release, SetLimit, Tick
from ctrlflow.definitions.rates import rate_text, read_rate


class Bench:
    def __init__(self, rate=None, concurrency=None):
        self.actor, self.parts = LimitActor("api", Header(), (), Limits()), {}
        self.now, self.asked, self.grants = 1_000_000, 0, []
        self.tell(SetLimit(rate and read_rate(rate), concurrency))

    def tell(self, body):
        """Returns how many parts that wrote."""
        self.actor.receive(Message("m", "limit", "api", self.now, body, "f"), self.now)
        turn = self.actor.turn
        self.grants += [(self.now, grant.caller.wait) for _, _, grant in turn.messages]
        for key, part in turn.parts.items():
            self.parts.update({key: part}) if part else self.parts.pop(key)
        written = len(turn.parts)
        turn.clear()
        return written

    def ask(self, steps):
        for _ in range(steps):
            self.asked += 1
            self.tell(Acquire(Caller("r", "u", self.asked)))

    def tick(self, late_ms):
        self.now = max(self.now, self.actor.summary().wake_at) + late_ms
        self.tell(Tick(self.now))

    def restore(self):
        self.actor = LimitActor("api", self.actor.header, list(self.parts.values())[::-1], Limits())

    def check_windows(self, rate):
        most, period_ms = read_rate(rate)
        times = [at for at, _ in self.grants]
        assert min(later - at for at, later in zip(times, times[most:], strict=False)) >= period_ms
        assert [number for _, number in self.grants] == list(range(1, len(times) + 1))


@pytest.mark.parametrize(("rate", "steps"), [("500/s", 10_000), ("10/s", 500), ("1/min", 100), ("7/5s", 300)])
def test_a_rate_is_reached_and_never_passed(rate, steps):
    bench, random = Bench(rate), Random(1)
    bench.ask(steps)
    while bench.actor.header.queued:
        bench.tick(random.randrange(30))
    bench.check_windows(rate)
    most, period_ms = read_rate(rate)
    assert bench.now - bench.grants[0][0] < 1.04 * steps / most * period_ms


@pytest.mark.parametrize("rate", ["20/s", "5/3s"])
def test_no_window_has_too_many_however_the_steps_come(rate):
    bench, random = Bench(rate), Random(2)
    for _ in range(600):
        if bench.actor.header.queued and random.random() < 0.9:
            bench.tick(random.choice((0, 5, 990, 2000)))
        else:
            bench.now += random.choice((0, 1, 999, 5000))
            bench.ask(random.randrange(25))
        if random.random() < 0.05:
            bench.restore()
    bench.check_windows(rate)


def test_a_burst_is_spread_over_a_second():
    bench = Bench("10/s")
    bench.now += 60_000
    bench.ask(10)
    while bench.actor.header.queued:
        bench.tick(0)
    assert [at - bench.grants[0][0] for at, _ in bench.grants] == [0, *range(80, 900, 100)]


def test_a_long_queue_adds_nothing_to_a_turn():
    bench = Bench(concurrency=1)
    bench.ask(3 * FUEL)
    assert bench.tell(Release(Caller("r", "u", 1))) == 2
    assert bench.tell(SetLimit()) == FUEL
    bench.tick(0)
    bench.tick(0)
    assert (len(bench.grants), bench.actor.summary().wake_at) == (3 * FUEL, None)


def test_a_step_that_must_ask_again_goes_first_and_repeats_change_nothing():
    bench = Bench(concurrency=1)
    bench.ask(2)
    for body in (Acquire(Caller("r", "u", 9), again=True), Release(Caller("r", "u", 1))):
        bench.tell(body)
        bench.restore()
        bench.tell(body)
    assert [number for _, number in bench.grants] == [1, 9]
    assert (bench.actor.header.in_use, bench.actor.header.queued) == (1, 1)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (" 10 per Second\r\n", "10/s"),
        ("1,000/hr", "1000/h"),
        ("5/m", "5/min"),
        ("3/60s", "3/min"),
        ("1 / 90 seconds", "1/90s"),
        ("١٠/day", "10/d"),
    ],
)
def test_rates_as_people_write_them(given, shown):
    assert rate_text(*read_rate(given)) == shown


@pytest.mark.parametrize("given", ["", "10", "0.5/s", "1,5/s", "0/s", "1/0s", "5/ms", "100001/s", "1/367d"])
def test_what_is_no_rate(given):
    with pytest.raises(CtrlflowError, match="Give "):
        read_rate(given)
