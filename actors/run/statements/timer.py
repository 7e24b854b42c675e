from ctrlflow.actors.run.inputs import date, duration
from ctrlflow.actors.run.logic import Context, Finish, Logic, Next, Suspend
from ctrlflow.actors.run.state import Frame, Sleeping
from ctrlflow.definitions import plan


class Timer(Logic[plan.Timer | plan.Delay]):
    """A Delay is a Timer in a call that nobody stores."""

    def begin(self, frame: Frame, run: Context) -> Next:
        timer = self.statement
        if isinstance(timer, plan.Timer) and timer.until is not None:
            return Suspend(Sleeping("timer"), date(timer.until, frame))
        return Suspend(Sleeping("timer"), run.now + duration(timer.duration_ms or 0, "durationMs", 0, frame))

    def on_deadline(self, frame: Frame, run: Context) -> Next:
        return Finish(frame.value)
