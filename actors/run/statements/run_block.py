from ctrlflow.actors.run.logic import Context, Enter, Logic, Next
from ctrlflow.actors.run.state import Frame
from ctrlflow.definitions import plan


class RunBlock(Logic[plan.RunBlock]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return Enter(run.blocks[self.statement.block], frame.value, frame.path)
