"""The large faults, which strike one at a time and may overlap."""

import asyncio
from contextlib import suppress

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.store import Deposed

MOST_WORKERS = 4
GUEST_STAYS_S = 20.0


class Mishaps:
    def __init__(self, cluster, senders):
        self._cluster = cluster
        self._senders = senders
        self._random = cluster.random
        self._outages = []  # what is down, once for each outage under way

    async def strike_for(self, seconds):
        time, random = asyncio.get_running_loop().time, self._random
        usual = {self.guest: 1, self.drain: 2, self.kill: 3, self.freeze: 5}
        usual |= {self.store_outage: 2, self.broker_outage: 1, self.wipe: 1}
        kinds = [self.join, *usual]
        weights = [6, *(weight * random.choice((0, 1, 2)) for weight in usual.values())]
        until, gap_s = time() + seconds, random.choice((0.4, 1.0, 2.0))
        while (pause := random.random() * gap_s) < until - time():
            await asyncio.sleep(pause)
            if workers := self._cluster.workers:
                busy = [process for process, _, _ in self._cluster.ledger.steps[-2:] if process.alive]
                random.choices(kinds, weights)[0](random.choice(workers + busy))
            else:
                self._cluster.start_worker()
        await asyncio.sleep(until - time())
        for process in self._cluster.workers:
            process.after_write = lambda queries: None

    @property
    def over(self):
        return not self._outages and all(process.frozen is None for process in self._cluster.workers)

    def join(self, _):
        if len(self._cluster.workers) < MOST_WORKERS:
            self._cluster.start_worker()

    def guest(self, _):
        """A command with no NATS, which hosts the runs that it names while no worker is there."""

        async def attend(process):
            with suppress(CtrlflowError, Deposed):
                term = await process.worker.term()
                for run in list(self._senders.cases):
                    await process.around.store.take_interest(term.lease, run)
                term.look_for_work()

        if len(self._cluster.workers) < MOST_WORKERS:
            guest = self._cluster.start_worker("guest")
            self._senders.spawn(attend(guest))
            # It publishes no events, so a step that hangs there would keep a run's waits from the senders.
            asyncio.get_running_loop().call_later(GUEST_STAYS_S, lambda: guest.alive and guest.drain())

    def drain(self, process):
        process.drain()

    def kill(self, process):
        self._now_or_at_a_write(process, process.kill)

    def freeze(self, process):
        seconds = self._duration()
        self._now_or_at_a_write(process, lambda: process.freeze(seconds))

    def store_outage(self, process):
        self._cut(
            *self._random.choice(((self._cluster.disk, "everyone"), (process.database, process.name))),
            "store",
        )

    def broker_outage(self, process):
        self._cut(
            *self._random.choice(((self._cluster.server, "everyone"), (process.broker, process.name))),
            "broker",
        )

    def wipe(self, _):
        self._cluster.ledger.note("the broker loses its disk")
        self._cut(self._cluster.server, "everyone", "broker", self._random.uniform(0.01, 0.5))
        self._cluster.server.wipe()
        self._senders.resend_wiped()

    def _now_or_at_a_write(self, process, strike):
        """Between a write and its answer is where a worker knows least."""
        wanted = self._random.choice(
            (None, None, "renew", "put_facts", "put_actors", "advance_ingress", "claim")
        )

        def after_write(queries):
            if any(query.name == wanted for query in queries):
                process.after_write = lambda queries: None
                strike()

        if wanted:
            process.after_write = after_write
        else:
            strike()

    def _duration(self):
        return (
            self._cluster.timing.lease_s
            * self._random.choice((0.1, 0.7, 1.1, 1.5))
            * self._random.uniform(1, 1.4)
        )

    def _cut(self, link, who, what, seconds=None):
        def mend():
            self._outages.remove(link)
            link.down = link in self._outages

        seconds = seconds or self._duration()
        self._cluster.ledger.note(f"{who} loses the {what} for {seconds:.3f} s")
        link.down = True
        self._outages.append(link)
        asyncio.get_running_loop().call_later(seconds, mend)
