"""The Issues that wait for a Project's Readiness, and those whose attempts hold an Agent's capacity."""

import heapq
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from ctrlflow.actors.effects.sites import digest
from ctrlflow.actors.host.actor import Reaction, Turn
from ctrlflow.actors.project.config import Config
from ctrlflow.actors.project.readiness import Readiness
from ctrlflow.actors.project.state import Header, Ticket, ticket_key
from ctrlflow.definitions.messages import Body, Origin
from ctrlflow.definitions.workforce.gates import Gate
from ctrlflow.definitions.workforce.messages import Apply, Cleared, Held, Rebound, Vacate


class Tickets:
    def __init__(
        self, project: str, config: Config, header: Header, turn: Turn, stored: Iterable[Ticket]
    ) -> None:
        self._project = project
        self._header = header
        self._turn = turn
        self._config, self._readiness = config, Readiness(project, config)
        self._all = {ticket.key: ticket for ticket in sorted(stored, key=attrgetter("number"))}
        self._unreviewed = OrderedDict(self._all if header.reviewing else {})
        self._running = Counter(ticket.agent for ticket in self._all.values() if ticket.running)
        # For each Agent, a heap by age. It may also hold tickets that have left it.
        self._queues: defaultdict[str | None, list[tuple[int, str]]] = defaultdict(list)
        for ticket in self._all.values():
            if ticket.agent and not ticket.running:
                self._queues[ticket.agent].append((ticket.number, ticket.key))
        self._stirred: list[str | None] = []  # the Agents who may have room for the head of their queue

    def reconsider(self, config: Config) -> None:
        """A review that is under way goes on, and then comes round again: changes must starve none."""
        self._config, self._readiness = config, Readiness(self._project, config)
        self._unreviewed.update(self._all)
        self._header.reviewing |= bool(self._unreviewed)

    def review(self) -> None:
        """As far as the turn's fuel goes."""
        while (self._stirred or self._unreviewed) and self._turn.fuel > 0:
            self._turn.fuel -= 1
            if not self._stirred:
                self._consider(self._unreviewed.popitem(last=False)[1])
            elif first := self._head(self._stirred.pop()):
                self._consider(first)
        self._header.reviewing = bool(self._stirred or self._unreviewed)

    def open(self, apply: Apply, origin: Origin) -> None:
        self._header.numbered += 1
        self._header.tickets += 1
        ticket = Ticket(self._header.numbered, apply, origin)
        self._all[ticket.key] = ticket
        self._turn.add(ticket.key, ticket)
        self._consider(ticket)

    def vacate(self, vacate: Vacate) -> None:
        if ticket := self._all.get(ticket_key(vacate.issue, vacate.ticket)):
            self._running[ticket.agent] -= ticket.running
            self._close(ticket)

    def _head(self, agent: str | None) -> Ticket | None:
        queue = self._queues[agent]
        while queue:
            if (ticket := self._all.get(queue[0][1])) and ticket.agent == agent and not ticket.running:
                return ticket
            heapq.heappop(queue)
        return None

    def _leave_queue(self, ticket: Ticket) -> None:
        """Or the capacity that it holds."""
        if self._queues[ticket.agent]:
            self._stirred.append(ticket.agent)
            self._header.reviewing = True

    def _consider(self, ticket: Ticket) -> None:
        if ticket.running:
            resources = self._readiness.resources(ticket.apply)
            self._tell(ticket, Rebound(ticket.apply.ticket, resources), resources)
            return
        found, queue = self._readiness.assess(ticket.apply), None
        if isinstance(found, Cleared) and (agent := found.agent):
            capacity = self._config.capacity_of(agent)
            is_full = capacity is not None and self._running[agent.name] >= capacity
            if is_full or ((head := self._head(agent.name)) and head.number < ticket.number):
                found, queue = self._readiness.full(agent), agent.name
        if queue != ticket.agent:
            self._leave_queue(ticket)
            ticket.agent = queue
            if queue:
                heapq.heappush(self._queues[queue], (ticket.number, ticket.key))
        if isinstance(found, Gate):
            self._tell(ticket, Held(ticket.apply.ticket, found), found)
        else:
            self._clear(ticket, found)

    def _clear(self, ticket: Ticket, cleared: Cleared) -> None:
        self._tell(ticket, cleared, cleared.resources)
        if cleared.agent:
            names = {requirement: bound.name for requirement, bound in cleared.resources.items()}
            ticket.apply = replace(ticket.apply, resources=names)
            ticket.agent, ticket.running = cleared.agent.name, True
            self._running[ticket.agent] += 1
        else:  # people have no capacity
            self._close(ticket)

    def _tell(self, ticket: Ticket, body: Body, news: object) -> None:
        if (told := digest(news)) != ticket.told:
            ticket.told, self._turn.parts[ticket.key] = told, ticket
            self._turn.reactions.append(Reaction(ticket.origin, message=("issue", ticket.apply.issue, body)))

    def _close(self, ticket: Ticket) -> None:
        del self._all[ticket.key]
        self._unreviewed.pop(ticket.key, None)
        self._leave_queue(ticket)
        self._header.tickets -= 1
        self._turn.drop(ticket.key)
