from ctrlflow.actors.run.logic import Context, Enter, Finish, Handled, Logic, Next, Raise, Suspend
from ctrlflow.actors.run.state import Frame, Settling
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.values import Value


class Ensure(Logic[plan.Ensure]):
    def begin(self, frame: Frame, run: Context) -> Next:
        frame.phase = "body"
        return Enter(self.statement.body, frame.value, frame.path)

    def on_body(self, frame: Frame, output: Value, run: Context) -> Next:
        return Handled() if frame.handling else Finish(output)

    def on_fault(self, frame: Frame, fault: FaultRecord, run: Context) -> Next:
        if frame.handling:
            return Handled(fault)
        if self.statement.on_fault is None:
            frame.phase = "passed"
            return Raise(fault)
        frame.phase, frame.faults = "on-fault", (fault.as_value(),)
        return Suspend(Settling())

    def on_cancel(self, frame: Frame) -> Next | None:
        frame.phase = "passed" if self.statement.on_cancel is None else "on-cancel"
        return Suspend(Settling()) if frame.handling else None

    def handler(self, frame: Frame) -> Enter:
        body = self.statement.on_fault if frame.phase == "on-fault" else self.statement.on_cancel
        return Enter(body or (), frame.value, frame.path)
