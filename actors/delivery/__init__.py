"""Deliveries: an actor for each outside channel keeps the ledger that the channel cannot be asked for."""
