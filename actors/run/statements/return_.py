from ctrlflow.actors.run.logic import Callee, Context, EndFlow, Logic, Next, Suspend, refuse
from ctrlflow.actors.run.state import Calling, Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import Value, within_limits


class Return(Logic[plan.Return]):
    def begin(self, frame: Frame, run: Context) -> Next:
        if self.statement.src:
            return Suspend(Calling())
        if self.statement.value is None:
            return EndFlow(frame.value)
        try:
            return EndFlow(within_limits(self.statement.value.encode(), "The value", run.limits))
        except CtrlflowError as error:
            return refuse(error, frame)

    def callee(self, frame: Frame) -> Callee:
        assert self.statement.src
        return Callee(self.statement.src, frame.path)

    def on_answer(self, frame: Frame, answer: Value, run: Context) -> Next:
        return EndFlow(answer)
