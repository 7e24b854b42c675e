"""One Issue's state, and what it has to tell and send for the message in hand."""

from ctrlflow.actors.effects.sites import digest
from ctrlflow.actors.host.actor import Turn
from ctrlflow.actors.issue.state import ADMINS, APPROVERS, Header
from ctrlflow.definitions.capabilities import Notice
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import Body, Notify
from ctrlflow.definitions.projects import Role, project_of_issue
from ctrlflow.definitions.workforce.definitions import State, Workflow
from ctrlflow.definitions.workforce.messages import Summon

_ROLES: dict[str, Role] = {ADMINS: "admin", APPROVERS: "approver"}


class Case:
    workflow: Workflow  # once it has begun

    def __init__(self, id: str, uid: str, header: Header, turn: Turn, limits: Limits) -> None:
        self.id = id
        self.uid = uid
        self.project = project_of_issue(id)
        self.header = header
        self.turn = turn
        self.limits = limits
        self.now = 0
        self.told: list[tuple[str, dict[str, object]]] = []
        self.sent: list[tuple[str, str, Body]] = []

    @property
    def state(self) -> State:
        return self.workflow.states[self.header.state]

    def tell(self, what: str, **details: object) -> None:
        self.told.append((what, details))

    def send(self, kind: str, to: str, body: Body) -> None:
        self.sent.append((kind, to, body))

    def notify(self, whom: str, about: str, title: str, command: str, exclude: tuple[str, ...] = ()) -> None:
        """An account or a role. It tells only ids, since an account need not be a member's."""
        topic, role = f"issue {digest((self.uid, about))}", _ROLES.get(whom)
        notice = Notice(recipient=whom, topic=topic, title=title, body=command)
        if role:
            self.send("project", self.project, Summon(role, notice, exclude))
        else:
            self.send("notice", topic, Notify(notice))
