"""A Project as an actor. It is the one place where an Issue is opened, cleared, or made to depend."""

from collections.abc import Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from ctrlflow.actors.effects.sites import digest
from ctrlflow.actors.host.actor import Reaction
from ctrlflow.actors.host.passive import PassiveActor
from ctrlflow.actors.project.changes import Change, changed
from ctrlflow.actors.project.config import CONFIG, Config, project_not_found, unfounded
from ctrlflow.actors.project.state import Header, Needs, Part, Ticket
from ctrlflow.actors.project.tickets import Tickets
from ctrlflow.definitions.contracts import check_fit
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.messages import Body, Message, Notify
from ctrlflow.definitions.projects import ROLES
from ctrlflow.definitions.values import decode
from ctrlflow.definitions.workforce.definitions import Workflow
from ctrlflow.definitions.workforce.messages import (
    Apply,
    Begin,
    Command,
    Depend,
    Ended,
    Found,
    OpenIssue,
    SetRole,
    Summon,
    Vacate,
)
from ctrlflow.definitions.workforce.orders import MOST_DEPENDENCIES, issue_not_found
from ctrlflow.ports.store import NO_FAMILY, Summary

MOST_SUMMONED = 100  # people and groups, for one Approval or Attention


class ProjectActor(PassiveActor):
    def __init__(self, name: str, header: Header, parts: Sequence[Part], limits: Limits) -> None:
        super().__init__()
        self.header = header
        self._name = name
        self._limits = limits
        self._config = next((part for part in parts if isinstance(part, Config)), unfounded(name))
        self._needs = {part.issue: part for part in parts if isinstance(part, Needs)}
        tickets = (part for part in parts if isinstance(part, Ticket))
        self._tickets = Tickets(name, self._config or Config(), header, self.turn, tickets)
        self.unsettled = header.reviewing

    def receive(self, message: Message, now: int) -> None:
        body, self.origin = message.body, replace(message.origin, project=self._name)
        if isinstance(body, Found):
            self._found(body, message)
        elif self._config is None:
            raise project_not_found(self._name)
        elif isinstance(body, Change):
            self._change(self._config, body, message)
        elif isinstance(body, OpenIssue):
            self._open(self._config, body, message)
        elif isinstance(body, Depend):
            self._depend(body, message)
        elif isinstance(body, Apply):
            self._tickets.open(body, self.origin)
        elif isinstance(body, Vacate):
            self._tickets.vacate(body)
        elif isinstance(body, Summon):
            self._summon(self._config, body, message)
        elif isinstance(body, Ended):
            self._set_needs(body.issue, [])
        self.unsettled = self.header.reviewing

    def settle(self, now: int) -> None:
        self._tickets.review()
        self.unsettled = self.header.reviewing

    def summary(self) -> Summary | None:
        return Summary("open", NO_FAMILY, self.unsettled, None) if self._config else None

    def _found(self, found: Found, message: Message) -> None:
        if self._config is not None:
            raise CtrlflowError("project-exists", f"The name {self._name} is taken. Choose another.")
        if self._name != self._name.casefold():  # on some disks, it would share another's folder of secrets
            raise CtrlflowError(
                "invalid-name", f"A Project's name has no capitals. Use {self._name.casefold()}."
            )
        self._config = self.turn.parts[CONFIG] = Config(self._name)
        self._tell("created", {}, found, message)
        if found.by:
            self._change(self._config, SetRole(found.by, "admin", by=found.by), message)

    def _change(self, config: Config, change: Change, message: Message) -> None:
        before, (config, told) = config, changed(config, change)
        try:
            size = len(msgspec.msgpack.encode(config))
        except OverflowError:
            raise CtrlflowError(
                "value-too-large", "It holds a whole number of over 64 bits. Write that as a string."
            ) from None
        # One that is over a lowered limit may still shrink.
        if size > self._limits.max_project_bytes and size > len(msgspec.msgpack.encode(before)):
            raise CtrlflowError(
                "project-too-large",
                f"The Project's members, definitions and Resources would take {size:,} bytes, and the limit "
                f"is {self._limits.max_project_bytes:,}. Split it, or raise {setting('max_project_bytes')}.",
            )
        if told:
            self._config = self.turn.parts[CONFIG] = config
            if not isinstance(change, SetRole):
                self._tickets.reconsider(config)
        for what, data in told:
            self._tell(what, data, change, message)

    def _open(self, config: Config, order: OpenIssue, message: Message) -> None:
        workflow = config.find(Workflow, order.workflow)
        check_fit(workflow.input, decode(order.input), "invalid-input", "The input", workflow.name)
        for slot, assignee in order.assignees.items():
            config.check_person(assignee)
            workflow.check_assignee(slot, assignee)
        for requirement in order.resources:
            workflow.check_requirement(requirement)
        for other in order.depends_on:
            self._check_known(other)
        if self.header.tickets >= self._limits.max_queued_issues:
            raise CtrlflowError(
                "too-many-issues",
                f"{self.header.tickets:,} Issues of the Project wait for Readiness or run already. "
                f"Let some end, or raise {setting('max_queued_issues')}.",
            )
        self.header.issues += 1
        issue = f"{self._name}-{self.header.issues}"
        self._set_needs(issue, list(order.depends_on))  # none can depend on it yet, so this makes no cycle
        firing = message.firing
        self._send(issue, Begin(workflow, order, *(firing.binding, firing.id) if firing else ()), message)

    def _summon(self, config: Config, summon: Summon, message: Message) -> None:
        entitled = ROLES[ROLES.index(summon.role) :]
        accounts = (
            each for each, role in config.members.items() if role in entitled and each not in summon.exclude
        )
        for account in islice(accounts, MOST_SUMMONED):
            notify = Notify(replace(summon.notice, recipient=account), summon.exclude)
            to = ("notice", digest((summon.notice.topic, account)), notify)
            self.turn.reactions.append(Reaction(self.origin, message.id, message=to))

    def _depend(self, depend: Depend, message: Message) -> None:
        issue, other = self._check_known(depend.issue), self._check_known(depend.on)
        before = self._needs[issue].on if issue in self._needs else []
        others = [each for each in before if each != other]
        if depend.remove and other not in before:
            remedy = f"`ctrlflow issue show {issue}` lists those that it does."
            raise CtrlflowError("dependency-not-found", f"{issue} does not depend on {other}. {remedy}")
        if not depend.remove and (way := self._way(other, issue)):
            cycle = " → ".join([issue, *way[:20], *["…"] * (len(way) > 20)])
            raise CtrlflowError(
                "dependency-cycle", f"That would make a cycle: {cycle}. Remove one of those first."
            )
        if len(others) >= MOST_DEPENDENCIES:
            remedy = "Gather some under an Issue of their own."
            raise CtrlflowError(
                "too-many-dependencies", f"{issue} depends on {len(others)} Issues already. {remedy}"
            )
        self._set_needs(issue, others if depend.remove else [*others, other])
        self._send(issue, depend, message)

    def _way(self, start: str, goal: str) -> list[str]:
        """The shortest along the dependencies, with both its ends."""
        came_from, frontier = {start: ""}, [start]
        for issue in frontier:  # which grows
            for other in self._needs[issue].on if issue in self._needs else ():
                if other not in came_from:
                    came_from[other] = issue
                    frontier.append(other)
        way = [goal] if goal in came_from else []
        while way and came_from[way[-1]]:
            way.append(came_from[way[-1]])
        return way[::-1]

    def _set_needs(self, issue: str, on: list[str]) -> None:
        if on:
            self._needs[issue] = needs = Needs(issue, on)
            self.turn.parts[needs.key] = needs
        elif issue in self._needs:
            self.turn.parts[self._needs.pop(issue).key] = None
        self.header.needs = len(self._needs)

    def _check_known(self, issue: str) -> str:
        number = issue.removeprefix(f"{self._name}-")
        if not (
            number != issue
            and number.isascii()
            and number.isdecimal()
            and number[0] != "0"
            and int(number) <= self.header.issues
        ):
            raise issue_not_found(issue)
        return issue

    def _send(self, issue: str, body: Body, cause: Message) -> None:
        self.turn.reactions.append(Reaction(self.origin, cause.id, message=("issue", issue, body)))

    def _tell(self, what: str, data: dict[str, object], command: Command, cause: Message) -> None:
        fact = (what, {"project": self._name, **data, "by": command.by})
        self.turn.reactions.append(Reaction(self.origin, cause.id, fact))
