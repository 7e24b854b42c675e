"""Random BP flows: rounds of review, each of which hands what came of it to a `note` step."""

from itertools import count

from ctrlflow.definitions import plan
from tests.support.random_flows import code

USERS = ("user:ana", "user:bo", "user:cy", "user:di")
STRANGER = "user:eve"
GROUP = "group:audit"
MEMBERS = USERS[:2]
VISITOR = USERS[2]  # joins the group, and leaves it again


def unwrapped(output):
    """Of a Race, its winner's."""
    return output["output"] if "winner" in output else output


FUNCTIONS = {
    "prepare": lambda runtime, input, config: config | {"for": runtime.path},
    "approved": lambda _, input, config: unwrapped(input).get("outcome") == "approved",
}


def random_review(random, name):
    """The flow, and the children of its task space by their ids."""
    numbers, children = count(1), {}

    def step(depth, **terms):
        child = _member(random, numbers, depth, terms)
        children[child.id] = child
        return plan.TaskStep(f"ask-{child.id}", child)

    def race(*bodies):
        arms = tuple(plan.Arm(f"arm{n}", body) for n, body in enumerate(bodies))
        return plan.Race("race", arms, "first-completed")

    patience_ms = random.choice((300, 700, 1500))
    match random.choice(("alone", "alone", "Timeout", "Timeout", "rival", "Timer", "escalation")):
        case "alone":
            review = step(2)
        case "Timeout":
            in_time = plan.Strategy("in-time", (plan.Timeout("patience", (step(1),), patience_ms),))
            review = plan.Fallback("ways", (in_time, plan.Strategy("late", (), ("timeout",))))
        case "rival":
            review = race((step(1),), (step(0),))
        case "Timer":
            review = race((step(1),), (plan.Timer("patience", patience_ms),))
        case "escalation":
            escalation = plan.ExternalJob("escalation", "escalate", "k", into="escalation")
            review = race((step(0, name="urgent", due_ms=patience_ms // 3),), (escalation, step(0)))
    people = {"approver": random.choice(USERS), "claimant": random.choice(USERS)}
    body = (plan.Run("prepare", code("prepare", **people)), review, plan.Run("note", code("echo")))
    rounds = plan.Until("rounds", body, code("approved"), 2, "complete")
    return plan.Plan(name, "BPCtrlFlow", "1.0.0", (rounds,)), children


def _member(random, numbers, depth, terms):
    def sometimes(share, value, otherwise=None):
        return value if random.random() < share else otherwise

    if depth and random.random() < 0.4 * depth:
        members = tuple(_member(random, numbers, depth - 1, terms) for _ in range(2))
        return plan.TaskGroup(f"g{next(numbers)}", random.choice(("SEQUENTIAL", "ALL", "ANY")), members)
    drawn = {
        "owner": random.choice((*USERS[:2], GROUP, GROUP, plan.InputRef(("approver",)))),
        "exclude": sometimes(0.3, (plan.InputRef(("claimant",)),), ()),
        "operations": sometimes(0.2, ("complete", "refuse", "delegate"), ()),
        "form": sometimes(0.2, {"amount": plan.StateField("number")}),
        "due_ms": sometimes(0.3, random.randint(100, 900)),
        "remind_every_ms": sometimes(0.25, random.randint(700, 1500)),
    }
    return plan.Task(f"t{next(numbers)}", **drawn | terms)
