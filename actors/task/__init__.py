"""The task space: one run's human tasks."""
