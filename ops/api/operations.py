"""The one table of operations, which the commands, the client and the API subjects all go through."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import structlog

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.json_text import parse_json
from ctrlflow.definitions.task_operations import OPERATIONS
from ctrlflow.definitions.values import encode
from ctrlflow.ops.api import requests
from ctrlflow.ops.api import work_requests as work
from ctrlflow.ops.api.automations import Automations
from ctrlflow.ops.api.backtest import Backtest
from ctrlflow.ops.api.collections import Collections
from ctrlflow.ops.api.courier import Courier
from ctrlflow.ops.api.deployment import Deployment
from ctrlflow.ops.api.entities import Entities
from ctrlflow.ops.api.facts import Facts
from ctrlflow.ops.api.glances import Glances
from ctrlflow.ops.api.groups import Groups
from ctrlflow.ops.api.inbox import Inbox
from ctrlflow.ops.api.issue_views import IssueViews
from ctrlflow.ops.api.issues import Issues
from ctrlflow.ops.api.notifications import Notifications
from ctrlflow.ops.api.packs import Packs
from ctrlflow.ops.api.projects import Projects
from ctrlflow.ops.api.reading import Reading
from ctrlflow.ops.api.sending import Sending
from ctrlflow.ops.api.shared_limits import SharedLimits
from ctrlflow.ops.api.tasks import Tasks

log = structlog.get_logger()


class Operations:
    def __init__(self, around: Surroundings, courier: Courier) -> None:
        glances = Glances(around.store)
        reading = Reading(around, courier, glances)
        sending = Sending(around, courier, glances)
        deployment = Deployment(around, courier)
        limits = SharedLimits(around, courier)
        tasks, groups = Tasks(around, courier), Groups(around, courier)
        automations = Automations(around, courier)
        entities, notifications = Entities(around, courier), Notifications(around, courier)
        collections = Collections(around.store)
        projects, packs = Projects(around, courier), Packs(around, courier)
        issues, views = Issues(around, courier), IssueViews(around.store)
        self.facts = Facts(around, courier)
        self._table: dict[str, tuple[Any, Callable[[Any], Awaitable[object]]]] = {
            "start": (dict, sending.start),
            "rerun": (requests.Rerun, sending.rerun),
            "signal": (dict, sending.signal),
            "correlate": (dict, sending.correlate),
            "cancel": (dict, sending.cancel),
            "fact": (dict, self.facts.publish),
            "status": (requests.Status, reading.status),
            "result": (requests.Result, reading.result),
            "history": (requests.History, reading.history),
            "record": (requests.AboutRun, reading.record),
            "last-seq": (requests.AboutRun, reading.last_seq),
            "list": (requests.ListRuns, reading.list_runs),
            "value": (requests.ById, reading.value),
            "dead-letter.list": (requests.Page, sending.dead_letters),
            "dead-letter.resend": (requests.ById, sending.resend),
            "limit.set": (requests.SetLimit, limits.set),
            "limit.list": (requests.Page, limits.list_limits),
            "task.list": (requests.ListTasks, tasks.list_tasks),
            "task.history": (requests.TaskHistory, tasks.history),
            **{f"task.{name}": (requests.Operate, partial(tasks.operate, name)) for name in OPERATIONS},
            "group.add": (requests.Member, partial(groups.set_member, True)),
            "group.remove": (requests.Member, partial(groups.set_member, False)),
            "group.list": (requests.ListMembers, groups.list_members),
            "automation.list": (requests.Page, automations.list_automations),
            "automation.pause": (requests.ByName, partial(automations.set_paused, True)),
            "automation.resume": (requests.ByName, partial(automations.set_paused, False)),
            "automation.remove": (requests.ByName, automations.remove),
            "automation.firings": (requests.ListFirings, automations.firings),
            "automation.retry": (requests.Retry, automations.retry),
            "automation.backtest": (requests.Backtest, Backtest(around).backtest),
            "entity.list": (requests.ListEntities, entities.list_entities),
            "entity.show": (requests.ById, entities.show),
            "entity.edit": (requests.EditEntity, entities.edit),
            "notification.list": (requests.ListNotifications, notifications.list_notifications),
            "notification.show": (requests.ById, notifications.show),
            "delivery.list": (requests.ListDeliveries, notifications.list_deliveries),
            "delivery.settle": (requests.SettleDelivery, notifications.settle),
            "collection.list": (requests.Page, collections.list_collections),
            "collection.documents": (requests.ListDocuments, collections.documents),
            "collection.show": (requests.AboutDocument, collections.document),
            "project.create": (work.InProject, projects.create),
            "project.list": (work.PageFor, projects.list_projects),
            "project.show": (work.InProject, projects.show),
            "project.role": (work.SetRole, projects.set_role),
            "project.capacity": (work.SetCapacity, projects.set_capacity),
            "project.drop": (work.Named, projects.drop),
            "resource.set": (work.SetResource, projects.set_resource),
            "resource.remove": (work.Named, projects.remove_resource),
            "resource.list": (work.PageInProject, projects.list_resources),
            "pack.import": (work.ImportPack, packs.import_pack),
            "pack.list": (requests.Page, packs.list_packs),
            "pack.adopt": (work.Named, packs.adopt),
            "issue.create": (work.CreateIssue, issues.create),
            "issue.list": (work.PageByStatus, views.list_issues),
            "issue.show": (work.About, views.show),
            "issue.why": (work.About, views.why),
            "issue.assign": (work.Assign, issues.assign),
            "issue.bind": (work.Bind, issues.bind),
            "issue.depend": (work.Depend, issues.depend),
            "issue.submit": (work.Submit, issues.submit),
            "issue.cancel": (work.Commented, issues.cancel),
            "approval.list": (work.PageByStatus, views.list_approvals),
            "approval.approve": (work.Commented, partial(issues.decide, True)),
            "approval.reject": (work.Commented, partial(issues.decide, False)),
            "attention.list": (work.PageByStatus, views.list_attentions),
            "attention.acknowledge": (work.Commented, partial(issues.attend, False)),
            "attention.resolve": (work.Commented, partial(issues.attend, True)),
            "inbox": (work.PageFor, Inbox(around).inbox),
            "deploy": (requests.Deploy, deployment.deploy),
            "flows": (requests.Flows, deployment.flows),
            "workers": (requests.Request, deployment.workers),
        }

    async def answer(self, verb: str, data: bytes) -> bytes:
        """JSON in, JSON out. Whatever goes wrong is an `error` in the reply."""
        try:
            return encode(await self._perform(verb, data))
        except CtrlflowError as error:
            return encode({"error": {"code": error.code, "message": error.message}})
        except Exception as error:
            log.exception("An operation failed", operation=verb)
            message = (
                f"The operation {verb} failed with {type(error).__name__}. The worker's log has the cause."
            )
            return encode({"error": {"code": "internal-error", "message": message}})

    async def _perform(self, verb: str, data: bytes) -> object:
        if verb not in self._table:
            raise CtrlflowError(
                "unknown-operation", f"There is no operation {verb!r}. Use {', '.join(self._table)}."
            )
        request_type, operation = self._table[verb]
        try:
            request = msgspec.convert(parse_json(data.strip() or b"{}", f"The {verb} request"), request_type)
        except msgspec.ValidationError as error:
            raise CtrlflowError("invalid-request", f"The {verb} request is not valid: {error}.") from None
        return await operation(request)
