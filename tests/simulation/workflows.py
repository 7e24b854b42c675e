"""Random Workflows and Agents, with their flows. Both Projects use the same names for other things."""

from ctrlflow.definitions import plan
from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.conditions import Check
from ctrlflow.definitions.revision import Revision
from ctrlflow.definitions.workforce.definitions import (
    Action,
    Agent,
    Requirement,
    ResourceType,
    Slot,
    State,
    Transition,
    Workflow,
)
from tests.support.random_flows import code, flow_of
from tests.support.random_flows_drawing import DURABLE

WORKFLOW = "sim.Change"
FILLS = {"sim.Maker": "maker", "sim.Shipper": "shipper", "sim.Rival": "maker"}  # the last comes late, if ever
RESOURCES = ("east", "west")
CREW = "group:crew"
SITE = ResourceType(
    "sim.Site",
    "1.0.0",
    {"project": plan.StateField("string"), "mark": plan.StateField("string")},
    {"deploy": Action("sim.deploy", DURABLE, approval=True), "probe": Action("sim.probe", DURABLE)},
    capabilities=("deploy", "probe"),
)
ON_REQUEST = Automation(
    "sim.OnRequest", "1.0.0", "CreateIssue", {"workflow": WORKFLOW, "goal": "fact://id"}, "change.wanted"
)
_PROBE = plan.ResourceAction("probe", "target", "probe")
_OUTPUT = {"verdict": plan.StateField("string"), "mark": plan.StateField("string")}


def random_workflow(random, version):
    """A Transition's id is what takes it and the version, so that it tells of which revision it is."""
    names = [f"s{n}" for n in range(random.randint(1, 3))]
    states = {end: State(end=end) for end in ("done", "failed")}
    for n, name in enumerate(names):
        ways = {"pass": [*names, "done"][n + 1], "back": random.choice(names[: n + 1]), "fail": "failed"}
        transitions = [
            Transition(f"{verdict}-{version}", to, Check("result://verdict", "equals", verdict))
            for verdict, to in ways.items()
        ]
        if random.random() < 0.6:
            denied = Check("issue://approval", "equals", "rejected")
            transitions.insert(
                0, Transition(f"denied-{version}", random.choice((name, "failed")), denied, True)
            )
        slot = random.choice(("maker", "shipper", "shipper", "checker"))
        states[name] = State(slot, _OUTPUT, random.randint(1, 3), tuple(transitions))
    slots = {
        "maker": Slot(("agent", "user")),
        "shipper": Slot(("agent",)),
        "checker": Slot(("user",), random.choice((None, CREW, CREW))),
    }
    requires = {"target": Requirement(SITE.name, "deploy")}
    return Workflow(WORKFLOW, f"{version}.0.0", names[0], states, slots, requires)


def random_agent(random, project, name, version):
    """With its flow."""
    prepare = plan.Run("prepare", code("prepare", project=project))
    body = (prepare, *_acting(random, prepare, always=name == "sim.Shipper"))
    if random.random() < 0.4:  # so that a superseded run is slow to give its capacity back
        body = (plan.Ensure("ensure", body, on_cancel=(plan.Timer("undo", 700), _PROBE)),)
    flow = flow_of(f"{name}Flow", [*body, plan.Run("conclude", code("conclude", project=project))])
    agent = Agent(name, f"{version}.0.0", flow.flow, DURABLE, (FILLS[name],), random.choice((None, 1, 1, 2)))
    return agent, _revision(flow)


def action_flows(project):
    return [
        _revision(flow_of(action.flow, [plan.Run("act", code("act", project=project, action=name))]))
        for name, action in SITE.actions.items()
    ]


def _acting(random, prepare, always):
    deploy = plan.ResourceAction(
        "deploy", "target", "deploy", random.choice((None, '{"of": "input://mark"}'))
    )
    hurried = plan.Timeout("hurry", (deploy,), plan.InputRef(("patience",)))
    heedless = plan.Strategy("try", (random.choice((deploy, hurried)),)), plan.Strategy("shrug", ())
    ways = [
        (deploy,),
        (hurried,),
        (plan.Ensure("guarded", (hurried,), on_fault=(plan.ResourceAction("revert", "target", "deploy"),)),),
        (plan.Retry("same", (hurried,), 3),),
        (plan.Retry("anew", (plan.Run("again", prepare.src), hurried), 3),),
        *[(plan.Fallback("heedless", heedless),)] * 2,
        (plan.Parallel("twice", (plan.Arm("a", (deploy,)), plan.Arm("b", (deploy,)))),),
    ]
    return random.choice(
        ways if always else [*ways[:3], (), (plan.ResourceAction("look", "target", "probe"),)]
    )


def _revision(flow):
    """Its name is the hash of its files."""
    return Revision(flow, "manifest.xnl", "", {"manifest.xnl": repr(flow).encode()})
