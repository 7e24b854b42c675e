from ctrlflow.actors.run.inputs import duration, excluded, owner
from ctrlflow.actors.run.logic import Context, Logic, Next, Suspend
from ctrlflow.actors.run.state import Consulting, Frame
from ctrlflow.actors.task.asides import BYTES_PER_TASK, Terms
from ctrlflow.definitions import plan
from ctrlflow.definitions.values import too_large


class TaskStep(Logic[plan.TaskStep]):
    def begin(self, frame: Frame, run: Context) -> Next:
        child = self.statement.task
        if (size := len(frame.value.json) + BYTES_PER_TASK * len(child.tasks())) > run.limits.max_value_bytes:
            raise too_large(f"With room for its decisions, the output of {frame.path}", size, run.limits)
        return Suspend(Consulting(child.id, {task.id: _terms(task, frame) for task in child.tasks()}))


def _terms(task: plan.Task, frame: Frame) -> Terms:
    return Terms(
        None if task.owner is None else owner(task.owner, frame),
        tuple(user for given in task.exclude for user in excluded(given, frame)),
        None if task.due_ms is None else duration(task.due_ms, "dueMs", 1, frame),
        None
        if task.remind_every_ms is None
        else duration(task.remind_every_ms, "remindEveryMs", plan.LEAST_PERIOD_MS, frame),
    )
