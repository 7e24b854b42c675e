from ctrlflow.actors.run.logic import Callee, Context, Logic, Next, Suspend
from ctrlflow.actors.run.state import Calling, Frame
from ctrlflow.definitions import plan


class Run(Logic[plan.Run]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return Suspend(Calling())

    def callee(self, frame: Frame) -> Callee:
        return Callee(self.statement.src, frame.path)
