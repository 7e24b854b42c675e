from ctrlflow.actors.run.logic import Context, Enter, Logic, Next, Raise
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord, caused_by


class Fallback(Logic[plan.Fallback]):
    def begin(self, frame: Frame, run: Context) -> Next:
        strategy = self.statement.arms[len(frame.faults)]
        return Enter(strategy.body, frame.value, f"{frame.path}/{strategy.id}")

    def on_fault(self, frame: Frame, fault: FaultRecord, run: Context) -> Next:
        if len(frame.faults) + 1 < len(self.statement.arms):
            frame.faults += (fault.as_value(),)
            return self.begin(frame, run)
        causes = [*map(FaultRecord.of, frame.faults), fault]
        message = f"Every strategy of {frame.path} failed"
        return Raise(caused_by("all-strategies-failed", message, frame.path, causes, run.limits))
