"""Holds each Fact of an Issue against the model as it is committed, and moves the model on."""

from collections import Counter

from ctrlflow.definitions.workforce.messages import Cleared
from tests.simulation.work_model import ROLES, Issue, SetUp, members

_BY_A_STEWARD = (
    "assigned",
    "bound",
    "cancelled",
    "dependency",
    "attention.resolved",
    "attention.acknowledged",
)


class Timelines:
    def __init__(self, ledger):
        self._ledger, self._covered = ledger, ledger.covered
        self.workflows = {project: {} for project in ROLES}  # by revision
        self.set_ups = {project: [SetUp({}, {})] for project in ROLES}  # oldest first
        self.issues = {}
        self.attempts = {}  # by run: its Issue, and the Fact of its start
        self.callers = {}  # by an action's run: that of the attempt
        self.applied = Counter()  # the marks of people's results and decisions
        self._cleared = {}  # by Issue: the oldest set-up by which its Project may have let it go on
        self._messages_seen = 0

    def busy(self, project, assignee):
        return sum(
            (issue.project, attempt["assignee"]) == (project, assignee) and run not in self._ledger.endings
            for run, (issue, attempt) in self.attempts.items()
        )

    def stopping(self, issue):
        """The runs of its superseded attempts that have not ended."""
        current = issue.attempt and issue.attempt["run"]
        own = (run for run, (of, _) in self.attempts.items() if of is issue and run != current)
        return [run for run in own if run not in self._ledger.endings]

    def follow(self, facts):
        for message in self._ledger.messages[self._messages_seen :]:
            if isinstance(message.body, Cleared):
                self._cleared[message.to] = len(self.set_ups[self.issues[message.to].project]) - 1
        self._messages_seen, touched = len(self._ledger.messages), {}
        for fact, _ in facts:
            kind, _, what = fact["type"].removeprefix("ctrlflow.").partition(".")
            subject, data = fact.get("subject"), fact["data"]
            if kind == "project":
                self.set_ups[subject].append(self.set_ups[subject][-1].after(what, data))
            elif kind == "issue":
                touched[subject] = None
                for rule, detail in self._see(subject, what, data):
                    yield rule, f"{subject} {what}: {detail}"
            elif kind == "run" and what == "wait.opened" and data["kind"] == "child":
                self.callers[data["child"]] = subject
            owner = kind in ("issue", "run") and self._owner(subject)
            if owner and fact.get("ctrlflowproject", "default") != owner.project:
                yield "project-crossed", fact
        for id in touched:
            yield from _accounted_for(self.issues[id])

    def _owner(self, subject):
        return self.issues.get(subject) or self.attempts.get(self.callers.get(subject, subject), [None])[0]

    def _see(self, id, what, data):
        shown, by = data["issue"], data["by"]
        if what == "created":
            yield from self._created(id, shown, data)
        issue = self.issues[id]
        if shown["revision"] != issue.shown["revision"]:
            yield "revision-moved", shown["revision"]
        if issue.status != "open" and not what.startswith(("approval.", "action.", "result.refused")):
            yield "outlives-issue", data
        if by and by not in (issue.stewards if what.startswith(_BY_A_STEWARD) else members(issue.project)):
            yield "not-entitled", by
        issue.shown = shown
        self._covered[f"Issue: {what}"] += 1
        if what == "entered":
            if data["to"] != issue.due:
                yield "transition-wrong", f"{data['to']}, and not {issue.due}"
            self._covered["a Workflow loops"] += data["to"] <= (issue.state or "") and data["to"][0] == "s"
            issue.state, issue.due, issue.failures = data["to"], None, 0
        elif what == "attempt.started":
            yield from self._started(issue, data)
        elif what == "attempt.superseded":
            issue.attempt = None
        elif what in ("result.accepted", "result.refused", "attempt.failed"):
            yield from self._concluded(issue, what, data)
        elif what == "assigned":
            issue.assignees[data["slot"]] = data["assignee"]
            issue.failures *= data["slot"] != issue.slot
        elif what == "bound":
            issue.resource, issue.failures = data["resource"], 0
            issue.binders.add(by)
        elif what == "dependency.added":
            issue.needs.append(data["on"])
            yield from self._check_needs(issue)
        elif what == "dependency.removed":
            issue.needs.remove(data["on"])
        elif what.startswith("approval."):
            yield from self._approval(issue, data)
        elif what.startswith("attention."):
            self._attention(issue, data["attention"])
        elif what in ("done", "failed", "cancelled"):
            if what != "cancelled" and what != issue.state:
                yield "transition-wrong", f"it is in {issue.state}"
            if what == "done" and any(self.issues[other].status != "done" for other in issue.needs):
                yield "gate-ignored", f"it depends on {issue.needs}"
            issue.status = what

    def _created(self, id, shown, data):
        project = shown["project"]
        if id in self.issues or any(
            (e.project, e.goal) == (project, shown["goal"]) for e in self.issues.values()
        ):
            yield "issue-twice", shown["goal"]
        if shown["revision"] not in (each.revision for each in self.set_ups[project]):
            yield "project-crossed", f"{project} has not adopted {shown['revision']}"
        workflow = self.workflows[project][shown["revision"]]
        ordered = dict(shown["assignees"]), shown["resources"].get("target"), [*shown["dependencies"]]
        issue = Issue(id, project, shown["goal"], data["by"], workflow, *ordered, shown, due=workflow.first)
        self.issues[id] = issue
        self._covered["CreateIssue fires"] += bool(data["automation"])
        yield from self._check_needs(issue)

    def _started(self, issue, data):
        assignee, resource = data["assignee"], data["issue"]["resources"]["target"]
        if issue.attempt or issue.assignee not in (None, assignee) or issue.resource not in (None, resource):
            yield "attempt-wrong", f"{data} in {issue}"
        if issue.attentions or any(self.issues[other].status != "done" for other in issue.needs):
            yield "gate-ignored", f"{issue.attentions} stand, and it depends on {issue.needs}"
        if self.stopping(issue):
            yield "gate-ignored", f"{self.stopping(issue)} have not ended"
        if issue.failures >= issue.workflow.states[issue.state].max_attempts:
            yield "attempt-wrong", f"it has had {issue.failures}"
        lacks = [
            each.lack(assignee, issue.slot, resource, lambda who: self.busy(issue.project, who))
            for each in self.set_ups[issue.project][self._cleared[issue.id] :]
        ]
        if all(lacks):
            yield "capacity-exceeded" if "no-capacity" in lacks else "gate-ignored", lacks
        issue.attempt, issue.decisive = data, None
        issue.resource, issue.assignees[issue.slot] = resource, assignee
        if data["run"]:
            self.attempts[data["run"]] = issue, data

    def _concluded(self, issue, what, data):
        self._covered[f"an attempt ends with {data.get('code', 'a result')}"] += 1
        if not issue.attempt or issue.attempt["attempt"] != data["attempt"]:
            if data.get("code") != "result-late":
                yield "entry-decided-twice", f"attempt {data['attempt']} is not the one under way"
            return
        ending, result = self._ledger.endings.get(data["run"]), data.get("result")
        if data["run"] and not (ending and ending.data.get("output") == result):
            yield "result-wrong", f"{result}, and its run has {ending}"
        if not data["run"]:
            self.applied[result["mark"]] += 1
            self._covered["a person's result is accepted"] += 1
            if data["by"] not in issue.submitters:
                yield "not-entitled", data["by"]
        way = result and issue.way_for(result)
        if (way and way.id) != data.get("transition"):
            yield "transition-wrong", f"{result} after the Approval {issue.verdict} is for {way}"
        if way:
            self._covered["a rejection is routed"] += way.minds_approval
            newest = self.set_ups[issue.project][-1].revision
            self._covered["an old revision goes on"] += issue.shown["revision"] != newest
        issue.attempt, issue.due, issue.failures = None, way and way.to, issue.failures + 1

    def _approval(self, issue, data):
        approval = data["approval"]
        before = issue.approvals.get(approval["id"], {}).get("approval", {}).get("status")
        follows = {"pending": [None], "approved": ["pending"], "rejected": ["pending"], "used": ["approved"]}
        if before not in follows.get(approval["status"], ["pending", "approved"]):
            yield "approval-wrong", f"{approval['id']} was {before}"
        if approval["status"] in ("approved", "rejected"):
            self.applied[approval["comment"]] += 1
            if approval["decidedBy"] not in issue.approvers:
                yield "not-entitled", approval["decidedBy"]
        self._covered[f"an Approval goes from {before} to {approval['status']}"] += 1
        issue.approvals[approval["id"]] = data
        if approval["status"] in ("pending", "rejected"):
            issue.decisive = approval["id"]

    def _attention(self, issue, attention):
        self._covered[f"Attention: {attention['code']}"] += 1
        issue.attentions[attention["id"]] = attention["code"]
        if attention["status"] in ("resolved", "withdrawn"):
            del issue.attentions[attention["id"]]
            issue.failures = 0

    @staticmethod
    def _check_needs(issue):
        if foreign := [other for other in issue.needs if not other.startswith(f"{issue.project}-")]:
            yield "project-crossed", foreign


def _accounted_for(issue):
    shown, attempt = issue.shown, issue.attempt
    turn = shown["turn"] and (shown["turn"]["assignee"], shown["turn"]["run"])
    told = shown["status"], shown["state"], turn
    if told != (issue.status, issue.state, attempt and (attempt["assignee"], attempt["run"])):
        yield "standing-wrong", f"{shown}, and its timeline makes it {issue}"
    elif (issue.status == "open") != bool(turn or shown["gates"]):
        yield "issue-unaccounted", shown
