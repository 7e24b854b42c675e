"""One module for each statement of the language."""

from typing import Any

from ctrlflow.actors.run.logic import Logic
from ctrlflow.actors.run.statements.call_flow import CallFlow
from ctrlflow.actors.run.statements.ensure import Ensure
from ctrlflow.actors.run.statements.external_job import ExternalJob
from ctrlflow.actors.run.statements.fallback import Fallback
from ctrlflow.actors.run.statements.for_each import ForEach
from ctrlflow.actors.run.statements.graph import Graph
from ctrlflow.actors.run.statements.if_ import If
from ctrlflow.actors.run.statements.parallel import Parallel
from ctrlflow.actors.run.statements.race import Race
from ctrlflow.actors.run.statements.require import Require
from ctrlflow.actors.run.statements.resource_action import ResourceAction
from ctrlflow.actors.run.statements.restart import Restart
from ctrlflow.actors.run.statements.retry import Retry
from ctrlflow.actors.run.statements.return_ import Return
from ctrlflow.actors.run.statements.run import Run
from ctrlflow.actors.run.statements.run_block import RunBlock
from ctrlflow.actors.run.statements.task_step import TaskStep
from ctrlflow.actors.run.statements.timeout import Timeout
from ctrlflow.actors.run.statements.timer import Timer
from ctrlflow.actors.run.statements.until import Until
from ctrlflow.definitions import plan

LOGIC: dict[type[plan.Statement], type[Logic[Any]]] = {
    plan.CallFlow: CallFlow,
    plan.Delay: Timer,
    plan.Ensure: Ensure,
    plan.ExternalJob: ExternalJob,
    plan.Fallback: Fallback,
    plan.ForEach: ForEach,
    plan.Graph: Graph,
    plan.If: If,
    plan.Parallel: Parallel,
    plan.Race: Race,
    plan.Require: Require,
    plan.ResourceAction: ResourceAction,
    plan.Restart: Restart,
    plan.Retry: Retry,
    plan.Return: Return,
    plan.Run: Run,
    plan.RunBlock: RunBlock,
    plan.TaskStep: TaskStep,
    plan.Timeout: Timeout,
    plan.Timer: Timer,
    plan.Until: Until,
}
