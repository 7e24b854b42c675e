"""Carries runs through real faults, and judges them by a ledger that the steps and the senders write."""
