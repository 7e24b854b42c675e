from ctrlflow.actors.run.logic import Context, Logic, Next, Raise, Suspend
from ctrlflow.actors.run.state import Frame, Listening
from ctrlflow.definitions import plan
from ctrlflow.definitions.faults import FaultRecord
from ctrlflow.definitions.values import Value


class ExternalJob(Logic[plan.ExternalJob]):
    def begin(self, frame: Frame, run: Context) -> Next:
        job = self.statement
        token = run.derive("token", frame.path)
        wait = Listening(job.signal_kind, job.signal_key, token, Value(job.config.encode()))
        return Suspend(wait, None if job.timeout_ms is None else run.now + job.timeout_ms)

    def on_deadline(self, frame: Frame, run: Context) -> Next:
        job = self.statement
        message = (
            f"No signal {job.signal_kind} with the key {job.signal_key} came within {job.timeout_ms:,} ms."
        )
        return Raise(FaultRecord("timeout", message, True, frame.path))
