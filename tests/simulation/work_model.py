"""Projects and Issues by the rules, from what their Facts say happened and never from their standing."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.workflows import CREW, FILLS

ROLES = {
    "default": {
        "user:a": "admin",
        "user:b": "approver",
        "user:c": "member",
        "user:d": "approver",
        "user:v": "viewer",
    },
    "beta": {
        "user:w": "approver",
        "user:x": "admin",
        "user:y": "approver",
        "user:z": "member",
        "user:d": "member",
    },
}
PEOPLE = sorted({person for roles in ROLES.values() for person in roles})
IN_CREW = ("user:c", "user:z")


def having(project, *roles):
    return [person for person, role in ROLES[project].items() if role in roles]


def members(project):
    return having(project, "admin", "approver", "member")


class SetUp(NamedTuple):
    capacities: dict  # of every Agent that is adopted
    resources: dict  # their properties
    revision: str | None = None  # of the Workflow

    def after(self, what, data):
        if data.get("kind") == "Agent":
            return self._replace(capacities=self.capacities | {data["name"]: data["capacity"]})
        if data.get("kind") == "Workflow":
            return self._replace(revision=data["revision"])
        if what.startswith("resource."):
            resources = self.resources | {data["name"]: data.get("properties")}
            return self._replace(resources={name: each for name, each in resources.items() if each})
        return self

    def lack(self, assignee, slot, resource, busy):
        """The code of the gate of Readiness that is shut, if any. `busy` counts an assignee's runs."""
        if assignee is None:
            able = [name for name in self.capacities if FILLS[name] == slot]
            if len(able) != 1:
                return "unassigned"
            assignee = f"agent:{able[0]}"
        kind, _, name = assignee.partition(":")
        if kind == "agent" and name not in self.capacities:
            return "agent-missing"
        if resource is None and len(self.resources) > 1:
            return "resource-ambiguous"
        if not (resource in self.resources if resource else self.resources):
            return "resource-missing"
        if kind == "agent" and self.capacities[name] is not None and busy(assignee) >= self.capacities[name]:
            return "no-capacity"
        return None


@dataclass
class Issue:
    id: str
    project: str
    goal: str
    creator: str | None
    workflow: object
    assignees: dict
    resource: str | None
    needs: list
    shown: dict  # its standing, as it claims
    status: str = "open"
    state: str | None = None
    due: str | None = None  # the state that it is to enter next
    attempt: dict | None = None
    decisive: str | None = None  # of that attempt's Approvals, the last to be requested or rejected
    failures: int = 0
    binders: set = field(default_factory=set)
    approvals: dict = field(default_factory=dict)  # as their latest Facts have them
    attentions: dict = field(default_factory=dict)  # the codes of those that stand

    @property
    def has_work(self):
        """Or else it has come to its end, and waits for its dependencies."""
        return not self.workflow.states[self.state].end

    @property
    def slot(self):
        return self.workflow.states[self.state].slot

    @property
    def assignee(self):
        return self.assignees.get(self.slot) or self.workflow.slots[self.slot].assignee

    @property
    def pending(self):
        return [id for id, each in self.approvals.items() if each["approval"]["status"] == "pending"]

    @property
    def stewards(self):
        admins = having(self.project, "admin")
        return [person for person in members(self.project) if person in (*admins, self.creator)]

    @property
    def approvers(self):
        return [
            person
            for person in having(self.project, "admin", "approver")
            if person not in (self.creator, *self.binders)
        ]

    @property
    def submitters(self):
        assignee = self.attempt and self.attempt["assignee"]
        return [
            person for person in members(self.project) if assignee in (person, person in IN_CREW and CREW)
        ]

    @property
    def verdict(self):
        return self.decisive and self.approvals[self.decisive]["approval"]["status"]

    def way_for(self, result):
        """The Transition that takes it, if any."""
        ways = {each.id.partition("-")[0]: each for each in self.workflow.states[self.state].transitions}
        if result.keys() != {"verdict", "mark"} or not isinstance(result["verdict"], str):
            return None
        if self.verdict in (None, "used"):
            return ways.get(result["verdict"])
        return ways.get("denied") if self.verdict == "rejected" else None
