from ctrlflow.actors.run.inputs import time_allowed, timeout_at
from ctrlflow.actors.run.logic import Context, Enter, Logic, Next, Raise
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord


class Timeout(Logic[plan.Timeout]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return Enter(self.statement.body, frame.value, frame.path, timeout_at(self.statement, frame, run))

    def on_deadline(self, frame: Frame, run: Context) -> Next:
        message = f"{frame.path} did not end {time_allowed(self.statement, frame)}."
        return Raise(FaultRecord("timeout", message, True, frame.path))
