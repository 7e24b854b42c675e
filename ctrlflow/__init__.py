"""A durable workflow runtime: flows in XNL, steps in Python, actors on NATS and SQLite."""

from ctrlflow.definitions.faults import Fault

__all__ = ["Fault"]
