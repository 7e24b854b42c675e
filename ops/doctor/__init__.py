"""Examines a deployment: its set-up, and the runs that nothing will ever wake."""

from ctrlflow.ops.doctor.examination import examine
from ctrlflow.ops.doctor.stuck_runs import find_stuck

__all__ = ["examine", "find_stuck"]
