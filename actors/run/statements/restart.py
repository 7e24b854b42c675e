from ctrlflow.actors.run.logic import Context, EndFlow, Logic, Next
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions import plan


class Restart(Logic[plan.Restart]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return EndFlow(frame.value, "restart")
