"""The Automations and their flows. Beside each is what it must do, in plain Python, for the audit."""

from collections.abc import Callable
from typing import NamedTuple

from ctrlflow.definitions import plan
from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.conditions import Check
from ctrlflow.definitions.schedules import Schedule
from tests.support.random_flows import code, flow_of

BIG = 100
PAID_BY_CLAIM = "paid-"


def _awaited(kind, key, **more):
    ways = (
        plan.Strategy(
            "in-time", (plan.ExternalJob("wait", kind, key, 1500, **more), plan.Run("note", code("echo")))
        ),
        plan.Strategy("late", (), ("timeout",)),
    )
    return plan.Fallback(kind, ways)


# Its first step emits a Fact on every attempt, and may then fault.
ORDER = flow_of(
    "sim.Order",
    [
        plan.Retry("again", (plan.Run("pack", code("emit", type="step.done", faults=True)),), 2),
        plan.Parallel(
            "both",
            (
                plan.Arm("a", (_awaited("shipped", "k"),)),
                plan.Arm("b", (_awaited("paid", plan.InputRef(("key",)), correlate=True),)),
            ),
        ),
    ],
)
CHORE = flow_of("sim.Chore", [plan.Timer("work", 900)])
AGAIN = flow_of("sim.Again", [plan.Run("again", code("emit", type="loop.again", seconds=0.01))])


class Binding(NamedTuple):
    automation: Automation
    effect: Callable  # of a Fact and the firing's id. It raises KeyError if the Fact lacks a part
    holds: Callable = lambda fact: True
    key: Callable = lambda fact: (fact["source"], fact["id"])

    def hears(self, fact):
        pattern, type = self.automation.fact, fact["type"]
        return type.startswith(pattern[:-1]) if pattern[-1] in "*>" else type == pattern


def _automation(name, on, then, effect, version=1, **more):
    on = {"schedule": on} if isinstance(on, Schedule) else {"fact": on}
    return Automation(name, f"{version}.0.0", then, effect, **on, **more)


def _run_of(fact):
    return f"order-{fact['data']['order']}"


def start(version):
    """A later version gives another input, so that a second firing for one order would be refused."""
    input = {"key": "fact://data/key", "version": version}
    effect = {"flow": ORDER.flow, "id": "fact://data/order", "idPrefix": "order-", "input": input}
    when = Check("fact://data/total", "atLeast", BIG)
    return Binding(
        _automation(
            "sim.Start",
            "order.placed",
            "StartFlow",
            effect,
            version,
            when=when,
            dedupe_key="fact://data/order",
        ),
        lambda fact, _: {
            "run": _run_of(fact),
            "flow": ORDER.flow,
            "input": input | {"key": fact["data"]["key"]},
        },
        lambda fact: fact["data"]["total"] >= BIG,
        lambda fact: str(fact["data"].get("order", fact["id"])),
    )


def ship(version):
    signal = {"signalKind": "shipped", "signalKey": "k"}
    effect = {
        "run": "fact://data/order",
        "idPrefix": "order-",
        "payload": ["fact://source", "fact://id", version],
        **signal,
    }
    return Binding(
        _automation("sim.Ship", "order.shipped", "Signal", effect, version),
        lambda fact, _: {"run": _run_of(fact), "payload": [fact["source"], fact["id"], version], **signal},
    )


def pay(version):
    effect = {"signalKind": "paid", "signalKey": "fact://data/order", "idPrefix": PAID_BY_CLAIM}
    return Binding(
        _automation(
            "sim.Pay",
            "order.paid",
            "Signal",
            effect | {"payload": ["fact://source", "fact://id", version]},
            version,
        ),
        lambda fact, _: {
            "signalKind": "paid",
            "signalKey": f"{PAID_BY_CLAIM}{fact['data']['order']}",
            "payload": [fact["source"], fact["id"], version],
        },
    )


def void(version):
    effect = {"run": "fact://data/order", "idPrefix": "order-"}
    return Binding(
        _automation("sim.Void", "order.voided", "Cancel", effect, version),
        lambda fact, _: {"run": _run_of(fact)},
    )


def escalate(version):
    signal = {"signalKind": "escalate", "signalKey": "k"}
    effect = {"run": "fact://data/run", "payload": ["fact://source", "fact://id", version], **signal}
    when = Check("fact://data/name", "equals", "urgent")
    return Binding(
        _automation("sim.Escalate", "ctrlflow.task.overdue", "Signal", effect, version, when=when),
        lambda fact, _: {"run": fact["subject"], "payload": [fact["source"], fact["id"], version], **signal},
        lambda fact: fact["data"]["name"] == "urgent",
    )


def relay(name, on, type, version=1):
    data = {"of": "fact://id", "version": version}
    return Binding(
        _automation(name, on, "EmitFact", {"type": type, "data": data}, version),
        lambda fact, _: {"type": type, "data": data | {"of": fact["id"]}},
    )


def echo(version):
    return relay("sim.Echo", "step.>", "echo.heard", version)


def loop(shape):
    """Automations that set each other off."""
    if shape == "through a run":
        return [
            Binding(
                _automation("sim.Loop", "loop.*", "StartFlow", {"flow": AGAIN.flow}),
                lambda fact, firing: {"run": firing, "flow": AGAIN.flow},
            )
        ]
    return [
        relay(name, "loop.*", "loop.again") for name in ("sim.Loop", "sim.Twin")[: 1 + (shape == "forked")]
    ]


def chores(schedule, version):
    input = {"at": "fact://data/scheduledAt", "version": version}
    return Binding(
        _automation("sim.Chores", schedule, "StartFlow", {"flow": CHORE.flow, "input": input}, version),
        lambda fact, firing: {"run": firing, "flow": CHORE.flow, "input": input | {"at": fact["time"]}},
    )
