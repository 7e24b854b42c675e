"""The limit: a rate and a concurrency that steps of all runs share."""
