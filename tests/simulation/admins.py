"""The admins, who set the Projects up and keep changing them."""

from itertools import count

from ctrlflow.actors.host.batch import message_row
from ctrlflow.definitions.messages import Message, Origin
from ctrlflow.definitions.workforce.messages import Adopt, Found, SetResource, SetRole
from ctrlflow.definitions.workforce.resources import Resource
from ctrlflow.ops.api.requests import Deploy
from ctrlflow.ports.store import NO_FAMILY
from tests.simulation.work_model import ROLES, having
from tests.simulation.workflows import FILLS, RESOURCES, SITE, action_flows, random_agent, random_workflow


class Admins:
    def __init__(self, cluster, senders, desk, timelines):
        self._cluster, self._random, self._mark = cluster, cluster.random, senders.mark
        self._desk, self._timelines = desk, timelines
        self._versions = count(1)

    async def found(self, project):
        """Before any worker is there to ask."""
        cluster = self._cluster
        agents, flows = zip(*(self._agent(project, name) for name in [*FILLS][:2]), strict=True)
        orders = [
            *[Found()] * (project != "default"),
            *(SetRole(person, role) for person, role in ROLES[project].items()),
            Adopt([SITE, *agents, self._workflow(project)]),
            *[SetResource(RESOURCES[0], Resource(SITE.name, self._properties(project)))]
            * (self._random.random() < 0.85),
        ]
        now, origin = cluster.clock.now(), Origin(project=project)
        mail = [
            message_row(Message(f"{project}{n}", "project", project, now, order, NO_FAMILY, origin))
            for n, order in enumerate(orders)
        ]
        revisions = {each.content_hash(): each for each in (*flows, *action_flows(project))}
        await cluster.store.deploy(revisions, (), mail, project)

    async def on_a_whim(self, project):
        random = self._random
        match random.choice(("set", "set", "set", "remove", "capacity", "capacity", "workflow", "agent")):
            case "set":
                await self._set(project, random.choice((RESOURCES[0], *RESOURCES)))
            case "remove":
                await self._insist(project, "resource.remove", name=random.choice((RESOURCES[0], *RESOURCES)))
            case "capacity":
                agent, capacity = random.choice([*FILLS]), random.choice((None, 0, 1, 1, 2))
                await self._insist(project, "project.capacity", agent=agent, capacity=capacity)
            case "workflow":
                await self._desk.insist("deploy", Deploy([], [], [self._workflow(project)], project))
            case "agent":
                agent, flow = self._agent(project, random.choice([*FILLS, "sim.Rival"]))
                await self._desk.insist("deploy", Deploy([flow], [], [agent], project))

    async def oblige(self, project):
        """A capacity of 1 is enough, unless some has leaked."""
        set_up = self._timelines.set_ups[project][-1]
        for name in RESOURCES:
            if name not in set_up.resources:
                await self._set(project, name)
        for agent, capacity in set_up.capacities.items():
            if capacity == 0:
                await self._insist(project, "project.capacity", agent=agent, capacity=1)

    async def _set(self, project, name):
        await self._insist(
            project, "resource.set", name=name, type=SITE.name, properties=self._properties(project)
        )

    async def _insist(self, project, verb, **request):
        [admin] = having(project, "admin")
        await self._desk.insist(verb, {"project": project, "as": admin, "requestId": self._mark(), **request})

    def _properties(self, project):
        return {"project": project, "mark": self._mark()}

    def _agent(self, project, name):
        return random_agent(self._random, project, name, next(self._versions))

    def _workflow(self, project):
        workflow = random_workflow(self._random, next(self._versions))
        self._timelines.workflows[project][workflow.content_hash()] = workflow
        return workflow
