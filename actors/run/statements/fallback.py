from ctrlflow.actors.run.logic import Context, Enter, Logic, Next, Raise
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord, caused_by


class Fallback(Logic[plan.Fallback]):
    def begin(self, frame: Frame, run: Context) -> Next:
        strategy = self.statement.arms[frame.count]
        return Enter(strategy.body, frame.value, f"{frame.path}/{strategy.id}")

    def on_fault(self, frame: Frame, fault: FaultRecord, run: Context) -> Next:
        strategies = self.statement.arms
        for index in range(frame.count + 1, len(strategies)):
            if not strategies[index].on or fault.code in strategies[index].on:
                frame.count, frame.faults = index, (*frame.faults, fault.as_value())
                return self.begin(frame, run)
        if not frame.faults and len(strategies) > 1:  # none would take it
            return Raise(fault)
        causes = [*map(FaultRecord.of, frame.faults), fault]
        message = f"Every strategy of {frame.path} failed"
        return Raise(caused_by("all-strategies-failed", message, frame.path, causes, run.limits))
