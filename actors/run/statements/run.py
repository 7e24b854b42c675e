from ctrlflow.actors.run.logic import Callee, Context, Logic, Next, Suspend
from ctrlflow.actors.run.state import Calling, Frame, Queuing
from ctrlflow.definitions import plan


class Run(Logic[plan.Run]):
    def begin(self, frame: Frame, run: Context) -> Next:
        limit = self.statement.limit
        return Suspend(Calling() if limit is None else Queuing(limit))

    def callee(self, frame: Frame) -> Callee:
        return Callee(self.statement.src, frame.path)
