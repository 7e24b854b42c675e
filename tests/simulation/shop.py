"""Those who publish Facts, and an operator who deploys, pauses and retries the bindings meanwhile."""

import asyncio
from collections import defaultdict
from functools import partial
from math import inf
from random import Random
from typing import NamedTuple

from ctrlflow.actors.host.ids import Ids
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.schedules import Schedule
from ctrlflow.ops.api.deployment import Deployment
from ctrlflow.ops.api.requests import Deploy
from tests.simulation import bindings
from tests.simulation.virtual_time import milliseconds_of

ORDERS = (1, 2)


class Version(NamedTuple):
    binding: bindings.Binding
    asked: float  # it was not in force before
    confirmed: float  # it was from then on


class Shop:
    def __init__(self, cluster, senders, desk, awaiting, storm_s):
        self._cluster, self._senders, self._desk, self._awaiting = cluster, senders, desk, awaiting
        self._random, self._storm_s = cluster.random, storm_s
        self._time = asyncio.get_running_loop().time
        self.versions = defaultdict(list)  # by binding, oldest first
        self.records = defaultdict(list)  # by binding: its Facts
        self.published = {}  # by type, source and id: its data, and when it was first sent
        self.malformed = []  # marks
        self.loop = None
        self._busy = 0  # how many are still publishing or meddling
        cluster.functions["emit"] = self._emit

    def see(self, committed):
        self.records[committed.fact["subject"]].append(committed)

    async def open(self):
        random = self._random
        makers = [
            bindings.start,
            bindings.ship,
            bindings.pay,
            bindings.void,
            bindings.escalate,
            bindings.echo,
        ]
        if random.random() < 0.5:
            catch_up, overlap = (
                random.choice(("all", "all", "latest", "skip")),
                random.choice(("allow", "skip")),
            )
            schedule = Schedule(every_ms=random.choice((700, 1600)), catch_up=catch_up, overlap=overlap)
            makers.append(partial(bindings.chores, schedule))
        else:
            self.loop = random.choice(("straight", "through a run"))
            if self._cluster.limits.max_chain_firings < 10:
                self.loop = "forked"
            await self._install(*bindings.loop(self.loop))
            self._meanwhile(0.8, self._publish, "loop.begun", "l", {})
        await self._install(*(make(1) for make in makers))
        await self._cluster.deploy(bindings.CHORE, bindings.AGAIN)
        # Until its flow is there, an order's start is refused.
        self._meanwhile(random.choice((0, 0, 0.7)), self._cluster.deploy, bindings.ORDER)
        for order in ORDERS[: random.randint(1, 2)]:
            self._meanwhile(0.4, self._place, order)
        self._meanwhile(0.8, self._send_oddities)
        likely = (makers[0], makers[-1], *makers)
        self._meanwhile(0.6, self._deploy, random.choice(likely)(2))
        self._meanwhile(0.4, self._pause, random.choice(likely)(1).automation.name)
        if random.random() < 0.3:
            self._meanwhile(0.4, self._deploy, bindings.relay("sim.Late", "order.*", "late.heard"))
        self._senders.spawn(self._tidy_up(), self._storm_s)

    def _meanwhile(self, within, work, *arguments):
        """`within` is a share of the storm."""

        async def counted():
            await work(*arguments)
            self._busy -= 1

        self._busy += 1
        self._senders.spawn(counted(), self._random.random() * within * self._storm_s)

    def _emit(self, runtime, input, config):
        """Each execution has a nonce of its own."""
        nonce = self._senders.mark()
        runtime.emit(config["type"], {"nonce": nonce})
        if config.get("faults") and runtime.attempt == 1 and self._random.random() < 0.4:
            raise Fault("dropped", "Its Fact must vanish")
        return input | {"nonce": nonce}

    async def _place(self, order):
        """Several Facts place one order, and at least one is big enough. The rest follow in any order."""
        random = self._random
        totals = [bindings.BIG, *random.choices((bindings.BIG - 1, 500), k=random.randrange(3))]
        placed = {"order": order, "key": f"{bindings.PAID_BY_CLAIM}{order}"}
        for n, total in enumerate(totals):
            data = placed | {"total": total, "order": random.choice((order, str(order)))}
            self._meanwhile(0.15, self._publish, "order.placed", f"o{order}-{n}", data)
        for type, chance in (("shipped", 0.7), ("shipped", 0.2), ("paid", 0.6), ("voided", 0.25)):
            if random.random() < chance:
                # Its id is another Fact's, of another type or source.
                source = f"/{self._senders.mark()[1:-1]}"
                self._meanwhile(0.5, self._publish, f"order.{type}", f"o{order}-0", {"order": order}, source)

    async def _publish(self, type, id, data, source="/shop"):
        event = {"specversion": "1.0", "id": id, "source": source, "type": type, "data": data}
        self.published[type, source, id] = data, self._time()
        for _ in range(self._random.choice((1, 1, 2, 4))):
            if self._random.random() < 0.2:
                await self._desk.insist("fact", event)
            else:
                await self._senders.insist("fact", type, lambda mark: event | {"by": mark})
            await asyncio.sleep(self._random.random() * 0.3)

    async def _send_oddities(self):
        mark = self._senders.mark()
        match self._random.choice(("no order", "plain", "no id", "posing")):
            case "no order":
                await self._publish("order.placed", "lacking", {"total": bindings.BIG})
            case "plain":  # with no id, each is a Fact of its own
                for _ in range(2):
                    await self._senders.send_once("fact", "note.made", {"text": mark})
            case "no id":
                self.malformed.append(mark)
                await self._senders.send_once("fact", "order.placed", {"specversion": "1.0", "by": mark})
            case "posing":
                self.malformed.append(mark)
                await self._senders.send_once("fact", "ctrlflow.task.overdue", {"name": "urgent", "by": mark})

    async def _install(self, *first):
        """Before any worker is there to ask."""
        cluster = self._cluster
        ids, broker = Ids(cluster.clock, Random(self._random.random())), cluster.outside.broker
        around = Surroundings(cluster.store, broker, cluster.clock, ids, cluster.subjects, cluster.limits)
        await Deployment(around, courier=None).deploy(Deploy([], [binding.automation for binding in first]))
        for binding in first:
            self.versions[binding.automation.name].append(Version(binding, -inf, -inf))

    async def _deploy(self, binding):
        began = self._time()
        await self._desk.insist("deploy", Deploy([], [binding.automation]))
        self.versions[binding.automation.name].append(Version(binding, began, self._time()))

    async def _pause(self, name):
        await self._desk.insist("automation.pause", {"name": name})
        await asyncio.sleep(self._random.random() * 2.5)
        await self._desk.insist("automation.resume", {"name": name})
        await self._retry(name, ("failed", "missed"))

    async def _retry(self, name, statuses):
        """At times two operators do it at once."""
        for status in statuses:
            page = await self._desk.insist("automation.firings", {"name": name, "status": status})
            if ids := [each["firing"] for each in page.answer["firings"] if each["code"] != "chain-too-long"]:
                request, times = {"name": name, "firings": ids}, self._random.choice((1, 2))
                await asyncio.gather(*(self._desk.ask("automation.retry", request) for _ in range(times)))

    async def _tidy_up(self):
        """After the storm: see that the schedule has caught up, stop it, and get every order started."""
        await self._awaiting("sender-stuck", "a publisher or an operator", lambda: not self._busy)
        if "sim.Chores" in self.versions:
            schedule = self.versions["sim.Chores"][0].binding.automation.schedule
            since = self._cluster.clock.now() - schedule.every_ms
            await self._awaiting("tick-lost", "the schedule has stopped", lambda: self._last_tick() > since)
            await self._desk.insist("automation.remove", {"name": "sim.Chores"})
        runs = {f"order-{data['order']}" for data, _ in self.published.values() if "key" in data}
        histories = self._cluster.ledger.histories
        for _ in range(10):
            if runs <= histories.keys():
                break
            await self._retry("sim.Start", ("failed", "missed"))
            await asyncio.sleep(0.5)
        await self._awaiting(
            "firing-lost", f"not all of {sorted(runs)} began", lambda: runs <= histories.keys()
        )

    def _last_tick(self):
        causes = [each.data["cause"] for each in self.records["sim.Chores"] if "cause" in each.data]
        return max((milliseconds_of(cause["time"]) for cause in causes), default=0)
