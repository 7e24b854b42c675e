"""The outside world: it starts, signals and cancels runs through the ingress, and does their jobs."""

import asyncio
import json
from itertools import count

from ctrlflow.definitions import plan
from ctrlflow.definitions.errors import CtrlflowError
from tests.support.random_flows import code, flow_of
from tests.support.random_steps import answer_to, mixed

# Takes signals until one says that it is the last. Each payload is the output of a `note` step.
COLLECTOR = flow_of(
    "sim.Collector",
    [
        plan.Until(
            "all", (plan.ExternalJob("next", "item", "k"), plan.Run("note", code("echo"))), code("last")
        )
    ],
)
# One wait, whose signal comes at about its deadline.
DEADLINE_MS = 900
DEADLINE = flow_of("sim.Deadline", [plan.ExternalJob("wait", "reply", "k", DEADLINE_MS)])

FUNCTIONS = {"echo": lambda _, input, config: input, "last": lambda _, input, config: "last" in input}


class Senders:
    """A sender waits for the broker's ack before its next message, and marks every copy that it sends."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._random = cluster.random
        self._marks = count(1)
        self._tasks = []
        self.cases = {}  # by run
        self.collectors = []
        self.deadlines = []
        self._latest = {}  # by a message that must arrive: the data of its latest copy, and what makes more
        cluster.functions |= FUNCTIONS
        cluster.ledger.on_event = self._on_event

    @property
    def done(self):
        self._tasks = [task for task in self._tasks if not task.done() or task.result()]
        return not self._tasks

    def spawn(self, coroutine, after_s=0.0):
        async def later():
            await asyncio.sleep(after_s)
            await coroutine

        task = asyncio.get_running_loop().create_task(later(), context=self._cluster.outside.context.copy())
        task.add_done_callback(lambda _: coroutine.close())
        self._tasks.append(task)

    async def play(self, case, cancel_after_s=None):
        run, expected = case.name, case.expected
        self.cases[run] = case
        early = [(key, f"{key}-{n}") for key, most in expected.early_signals.items() for n in range(most)]
        before_start = self._random.randint(0, len(early))
        for key, id in early[:before_start]:
            await self._signal(run, "job", key, id=id, payload=mixed(key))
        await self._start(run, case.name, case.input)
        for key, id in early[before_start:]:
            await self._signal(run, "job", key, id=id, payload=mixed(key))
        if cancel_after_s is not None:
            await asyncio.sleep(cancel_after_s)
            await self._cluster.until(lambda: run in self._cluster.ledger.histories, 600, 0.25)
            await self._insist("cancel", run, lambda mark: {"reason": mark})

    async def collect(self, run, signals, over_s):
        """Two senders at once. Some signals have ids and are sent again; those without are sent just once."""

        async def send(sender):
            for n in range(signals):
                await asyncio.sleep(self._random.random() * over_s / signals)
                id = self._random.choice((None, f"{sender}{n}"))
                for _ in range(self._random.choice((1, 2)) if id else 1):
                    await self._try("signal", run, self._item(self._mark(), id))

        self.collectors.append(run)
        self.spawn(self._start(run, COLLECTOR.flow, {}), self._random.random())
        self.spawn(send("a"))
        await send("b")
        await self._insist("signal", run, lambda mark: self._item(mark, "last", last=True))

    async def miss_or_meet_deadline(self, run):
        self.deadlines.append(run)
        await self._start(run, DEADLINE.flow, {})
        await self._cluster.until(lambda: run in self._cluster.ledger.histories, 600, 0.1)
        await asyncio.sleep(self._random.uniform(0.3, 1.2) * DEADLINE_MS / 1000)
        await self._try("signal", run, {"signalKind": "reply", "signalKey": "k", "payload": self._mark()})

    async def send_nonsense(self):
        verb, body = self._random.choice((("start", "flow"), ("cancel", "reason"), ("signal", "unheard-of")))
        await self._try(verb, "nobody", {body: self._mark()})

    def resend_wiped(self):
        """What a sender does on finding that the broker has lost its disk."""
        wiped = {taking.data for taking in self._cluster.ledger.takings if taking.wiped}
        for data in [data for data in self._latest if data in wiped]:
            self.spawn(self._insist(*self._latest.pop(data)))

    def _on_event(self, run, event):
        wait = event.data
        if event.what == "wait.opened" and wait["signalKind"] == "job":
            key, token = wait["signalKey"], wait["resumeToken"]
            if answer := answer_to(wait["config"], key, wait["path"]):
                signal = self._signal(run, "job", key, id=token, resumeToken=token, **answer)
                self.spawn(signal, self._random.random() * 0.2)

    async def _start(self, run, flow, input):
        await self._insist("start", run, lambda mark: {"flow": flow, "input": input, "scope": mark})

    async def _signal(self, run, kind, key, **more):
        await self._insist(
            "signal", run, lambda mark: {"signalKind": kind, "signalKey": key, "by": mark, **more}
        )

    async def _insist(self, verb, run, make_body):
        """For a message that is safe to repeat: send it until it is acked, and now and then once more."""
        while True:
            body = make_body(self._mark())
            self._latest[json.dumps(body).encode()] = verb, run, make_body
            if await self._try(verb, run, body) and self._random.random() > 0.15:
                return
            await asyncio.sleep(0.3)

    async def _try(self, verb, run, body):
        try:
            await self._cluster.send(verb, run, **body)
        except CtrlflowError:
            return False
        return True

    def _item(self, mark, id, **more):
        return {"signalKind": "item", "signalKey": "k", "id": id, "payload": {"mark": mark, **more}}

    def _mark(self):
        return f"<{next(self._marks)}>"
