"""The small faults that go on all the time, each with its chance."""

from dataclasses import dataclass
from random import Random


@dataclass
class Weather:
    random: Random
    latency_s: float = 0.002  # the most that one way to the store or the broker usually takes
    delays: float = 0  # that way takes up to half a second
    store_refusals: float = 0
    lost_answers: float = 0  # a write is made, and its caller is told that the store is away
    broker_refusals: float = 0  # before or after the broker has acted
    lost_acks: float = 0
    lost_notices: float = 0
    repeated_notices: float = 0

    @classmethod
    def drawn(cls, random):
        """Each fault is absent from some seeds, since one that is always there can hide another."""

        def chance(most):
            return random.choice((0, most / 5, most))

        return cls(
            random,
            latency_s=random.choice((0.002, 0.01, 0.04)),
            delays=chance(0.03),
            store_refusals=chance(0.05),
            lost_answers=chance(0.15),
            broker_refusals=chance(0.15),
            lost_acks=chance(0.8),
            lost_notices=chance(0.8),
            repeated_notices=chance(0.3),
        )

    def clear(self):
        self.__init__(self.random, self.latency_s)

    def strikes(self, chance):
        return chance > 0 and self.random.random() < chance

    def latency(self):
        return self.random.random() * (0.5 if self.strikes(self.delays) else self.latency_s)
