from collections.abc import Sequence

from ctrlflow.actors.run.logic import Context, Next, Raise
from ctrlflow.actors.run.state import Frame
from ctrlflow.actors.run.statements.parallel import SideBySide
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord, caused_by
from ctrlflow.definitions.values import Value


class Race(SideBySide[plan.Race]):
    @property
    def outlives_faults(self) -> bool:
        return self.statement.mode == "first-success"

    def on_strand(self, frame: Frame, index: int, output: Value, run: Context) -> Next:
        return run.finish_with({"winner": self.statement.arms[index].id, "output": output.raw}, frame)

    def on_joined(self, frame: Frame, results: Sequence[Value], run: Context) -> Next:
        causes = [FaultRecord.of(result) for result in results]  # an output would have won
        message = f"Every candidate of {frame.path} failed"
        return Raise(caused_by("all-candidates-failed", message, frame.path, causes, run.limits))
