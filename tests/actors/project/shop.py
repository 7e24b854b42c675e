"""What the tests of Projects share: XNL for their definitions, and ways to set them up and read them."""

from tests.support.nats import refusal
from tests.support.xnl import flow, write

META = 'apiVersion="depa.flows/v1" version="1.0.0"'
WAIT = '<ExternalJob #job { signalKind = "k" signalKey = "go" }>'
ACT = '<Run #act { src = "effect://resource_action" config = { requirement = "box" action = "open" } }>'
OPEN = '<Actions [ <Action #open { flow = "work-ctrl-flow://t.Open" approval = true }> ]>'
SAME = "async def same(runtime, input, config):\n    return input\n"


def run(function):
    return f'<Run #{function} {{ src = "vfs://./steps.py#{function}" }}>'


def call(name, scheme="work"):
    return f'<CallFlow #to-{name[2:]} {{ flow = "{scheme}-ctrl-flow://{name}" }}>'


def work(body, name="t.Flow", **more):
    return flow(body, name=name, **more)


def requires(**types):
    written = " ".join(f'<Requirement #{id} {{ type = "{type}" }}>' for id, type in types.items())
    return f"<Requires [ {written} ]>" if types else ""


def workflow(name="t.Job", slot="doer", state="", **types):
    """Of one state, which takes any result."""
    slots = f'<Slots [ <Slot #{slot} {{ accepts = ["agent" "user"] }}> ]>'
    return f"""<Workflow #{name} {META} ( {slots} {requires(**types)} ) [
      <State #doing {{ slot = "{slot}" {state} }} [ <Transition #did {{ to = "over" }}> ]>
      <State #over {{ end = "done" }}>
    ]>"""


def agent(name="t.Doer", flow="t.Flow", fills="doer", more=""):
    return f'<Agent #{name} {META} {{ fills = ["{fills}"] flow = "work-ctrl-flow://{flow}" {more} }}>'


def resource_type(name="t.Box", attributes="", children=""):
    return f"<ResourceType #{name} {META} {{ {attributes} }} ( {children} )>"


# An Issue of t.Job that binds a t.Box waits for an Approval, and one of t.Chore for whoever is assigned.
GUARDED = (
    workflow(box="t.Box"),
    workflow("t.Chore", "helper"),
    agent(),
    resource_type(children=OPEN),
    work(ACT),
    work(run("same"), "t.Open"),
)


def written(parent, *definitions, code=SAME):
    folder = parent / "definitions" / str(len(list(parent.glob("definitions/*"))))
    write(folder, {"steps.py": code} | {f"{n}.xnl": text for n, text in enumerate(definitions)})
    return folder


async def adopt(world, *definitions, project="default", code=SAME):
    await world.boot(settle=False)
    if project not in [each["name"] async for each in world.engine.projects()]:
        await world.engine.create_project(project)
    await world.engine.deploy(written(world.folder, *definitions, code=code), project=project)
    await world.settle()


async def done(world, request):
    answer = await request
    await world.settle()
    return answer


async def create(world, workflow="t.Job", input=None, **details):
    return (await done(world, world.engine.create_issue(workflow, input, **details)))["id"]


async def listed(listing):
    return [each async for each in listing]


async def standing(world, issue):
    """Its first gate's code, `running`, whose turn it is, or how it has ended."""
    return word_for(await world.engine.why_issue(issue))


async def standings(world, project="default"):
    """Oldest first."""
    page = await world.engine._calls.call("issue.list", project=project, limit=1000)
    return [word_for(issue) for issue in page["issues"]][::-1]


def word_for(issue):
    if issue["gates"]:
        return issue["gates"][0]["code"]
    return ("running" if turn["run"] else turn["assignee"]) if (turn := issue["turn"]) else issue["status"]


async def finish(world, issue):
    await world.signal((await world.engine.why_issue(issue))["turn"]["run"], "go", {})


async def code_of(request):
    return (await refusal(request)).code
