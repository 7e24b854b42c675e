from ctrlflow.actors.run.logic import Callee, Context, Finish, Logic, Next, Raise, Suspend
from ctrlflow.actors.run.state import Calling, Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.values import Value


class Require(Logic[plan.Require]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return Suspend(Calling())

    def callee(self, frame: Frame) -> Callee:
        return Callee(self.statement.when, frame.path, "predicate")

    def on_answer(self, frame: Frame, answer: Value, run: Context) -> Next:
        if answer.json == b"true":
            return Finish(frame.value)
        message = f"{frame.path} requires {self.statement.when.export}, which answered false."
        return Raise(FaultRecord("requirement-failed", message, True, frame.path))
