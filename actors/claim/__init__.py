"""The claim: where a signal that has no run id meets the wait for its kind and key."""
