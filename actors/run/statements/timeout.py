from ctrlflow.actors.run.logic import Context, Enter, Logic, Next, Raise
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord


class Timeout(Logic[plan.Timeout]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return Enter(self.statement.body, frame.value, frame.path, run.now + self.statement.timeout_ms)

    def on_deadline(self, frame: Frame, run: Context) -> Next:
        message = f"{frame.path} did not end within {self.statement.timeout_ms:,} ms."
        return Raise(FaultRecord("timeout", message, True, frame.path))
