from ctrlflow.actors.run.logic import NOTHING, Callee, Context, Enter, Logic, Next, Suspend
from ctrlflow.actors.run.state import Calling, Frame
from ctrlflow.definitions import plan
from ctrlflow.definitions.values import Value


class If(Logic[plan.If]):
    def begin(self, frame: Frame, run: Context) -> Next:
        return Suspend(Calling())

    def callee(self, frame: Frame) -> Callee:
        branch = self.statement.branches[frame.count]
        return Callee(branch.when, f"{frame.path}/{branch.id}", "predicate")

    def on_answer(self, frame: Frame, answer: Value, run: Context) -> Next:
        branch = self.statement.branches[frame.count]
        if answer.json == b"true":
            chosen = Enter(branch.body, frame.value, f"{frame.path}/{branch.id}")
        elif frame.count + 1 == len(self.statement.branches):
            chosen = Enter(self.statement.otherwise, frame.value, frame.path)
        else:
            frame.count += 1
            return Suspend(Calling())
        frame.value = NOTHING
        return chosen
