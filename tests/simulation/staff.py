"""People at their Issues. They act on what they last saw, at times two at once, and not always rightly."""

import asyncio
from collections import defaultdict

from tests.simulation.attempts import random_result
from tests.simulation.work_model import PEOPLE, ROLES, members
from tests.simulation.workflows import CREW, RESOURCES, WORKFLOW

_UNENTITLED = ("not-authorized", "not-an-approver")
_HIDDEN = tuple(f"{what}-not-found" for what in ("project", "issue", "approval", "attention"))
_MEDDLING = {"assign": 3, "bind": 1.5, "cancel": 0.7, "depend": 4}


class Staff:
    def __init__(self, cluster, senders, desk, timelines):
        self._ledger, self._random, self._mark = cluster.ledger, cluster.random, senders.mark
        self._desk, self._timelines = desk, timelines
        self.ordered = []  # the Project and goal of each Issue that there must be
        self._answers = defaultdict(list)  # by the mark of a result or a decision

    async def create(self, project):
        random, goal = self._random, self._mark()
        order = {"project": project, "workflow": WORKFLOW, "goal": goal, "requestId": goal}
        order["as"] = random.choice(members(project))
        if random.random() < 0.4:
            order["assignees"] = dict([self._assignment(project)])
        if random.random() < 0.2:
            order["resources"] = {"target": random.choice(RESOURCES)}
        if (earlier := self._of(project)) and random.random() < 0.3:
            order["dependsOn"] = [random.choice(earlier).id]
        self.ordered.append((project, goal))
        await asyncio.gather(
            *(self._desk.insist("issue.create", order) for _ in range(random.choice((1, 1, 2))))
        )

    async def on_a_whim(self):
        random = self._random
        issues = [*self._timelines.issues.values()]
        awaiting = [each for each in issues if each.pending or each.submitters or each.attentions]
        if awaiting and random.random() < 0.75:
            issue, act = random.choice(awaiting), self._answer
        elif issues:
            issue, act = random.choice([e for e in issues if e.status == "open"] * 4 + issues), self._meddle
        else:
            return
        await asyncio.gather(*(act(issue) for _ in range(random.choice((1, 1, 2)))))

    async def oblige(self, issue):
        """Do what it says that it waits for. Nobody cancels it."""
        codes, steward = {gate["code"] for gate in issue.shown["gates"]}, issue.stewards[0]
        ask, about = self._desk.ask, {"id": issue.id, "as": steward}
        for other in [e for e in issue.needs if self._timelines.issues[e].status in ("failed", "cancelled")]:
            await ask("issue.depend", about | {"on": other, "remove": True})
        if codes & {"unassigned", "agent-missing"}:
            assignee = CREW if issue.slot == "checker" else f"agent:sim.{issue.slot.title()}"
            await ask("issue.assign", about | {"slot": issue.slot, "assignee": assignee})
        if "resource-ambiguous" in codes:
            await ask("issue.bind", about | {"requirement": "target", "resource": RESOURCES[0]})
        for id in [*issue.attentions]:
            await ask("attention.resolve", about | {"id": id})
        for id in issue.pending:
            await ask("approval.approve", {"id": id, "as": issue.approvers[0], "comment": self._mark()})
        for who in issue.submitters[:1]:
            await ask(
                "issue.submit", about | {"as": who, "result": {"verdict": "pass", "mark": self._mark()}}
            )

    def audit(self):
        """A result or a decision counted once if its sender was told so, and not at all if it was refused."""
        for mark, answers in self._answers.items():
            applied = self._timelines.applied[mark]
            told = any(each.accepted and each.answer["status"] != "queued" for each in answers)
            if applied > 1 or (told and not applied):
                yield "operation-twice" if applied else "operation-lost", answers
            if applied and all(each.refusal for each in answers):
                yield "refused-yet-applied", answers

    async def _answer(self, issue):
        random, mark = self._random, self._mark()
        if issue.pending:
            verb = random.choice(("approval.approve", "approval.approve", "approval.reject"))
            request, entitled = {"id": random.choice(issue.pending), "comment": mark}, issue.approvers
        elif entitled := issue.submitters:
            verb, attempt = "issue.submit", random.choice((None, issue.attempt["attempt"]))
            request = {"id": issue.id, "result": random_result(random, mark), "attempt": attempt}
        else:
            for id in [*issue.attentions][:1]:
                verb = random.choice(("attention.resolve", "attention.resolve", "attention.acknowledge"))
                await self._ask(issue, verb, {"id": id}, issue.stewards)
            return
        self._answers[mark] += await self._ask(issue, verb, request | {"requestId": mark}, entitled)

    async def _meddle(self, issue):
        random, request = self._random, {"id": issue.id}
        [verb] = random.choices([*_MEDDLING], [*_MEDDLING.values()])
        if verb == "assign":
            request["slot"], request["assignee"] = self._assignment(issue.project, issue.slot)
        elif verb == "bind":
            request |= {"requirement": "target", "resource": random.choice(RESOURCES)}
        elif verb == "depend" and issue.needs and random.random() < 0.4:
            request |= {"on": random.choice(issue.needs), "remove": True}
        elif verb == "depend":
            others = [each for each in self._of(issue.project) if each is not issue]
            circular = [each for each in others if issue.id in each.needs]
            request["on"] = random.choice([*circular * 6, *others * 3, *self._timelines.issues.values()]).id
        await self._ask(issue, f"issue.{verb}", request, issue.stewards)

    async def _ask(self, issue, verb, request, entitled):
        random, answers = self._random, []
        who = random.choice(PEOPLE if random.random() < 0.25 else entitled)
        request = {"requestId": self._mark(), "as": who} | request
        for _ in range(random.choice((1, 1, 2))):
            answers.append(asked := await self._desk.ask(verb, request))
            if asked.refusal:
                self._ledger.covered[f"refused with {asked.refusal}"] += 1
            if who not in ROLES[issue.project]:
                if asked.accepted or asked.refusal not in (None, *_HIDDEN):
                    self._ledger.fault("project-crossed", asked)
            elif asked.refusal == "not-an-approver" and who in issue.binders:
                pass  # they have bound a Resource meanwhile
            elif who in entitled and asked.refusal in _UNENTITLED:
                self._ledger.fault("refusal-wrong", asked)
        return answers

    def _assignment(self, project, slot=None):
        people = [CREW, *members(project)]
        able = {
            "maker": ["agent:sim.Maker", "agent:sim.Rival", self._random.choice(people)],
            "shipper": ["agent:sim.Shipper"],
            "checker": people,
        }
        slot = slot or self._random.choice([*able])
        return slot, self._random.choice(able[slot])

    def _of(self, project):
        return [issue for issue in self._timelines.issues.values() if issue.project == project]
