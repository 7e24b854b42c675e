from ctrlflow.actors.run.logic import Context, Finish, Logic, Next, Suspend
from ctrlflow.actors.run.state import Frame, Sleeping
from ctrlflow.definitions import plan


class Timer(Logic[plan.Timer | plan.Delay]):
    """A Delay is a Timer in a call that nobody stores."""

    def begin(self, frame: Frame, run: Context) -> Next:
        return Suspend(Sleeping("timer"), run.now + self.statement.duration_ms)

    def on_deadline(self, frame: Frame, run: Context) -> Next:
        return Finish(frame.value)
