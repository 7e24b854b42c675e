"""Accountable work: its definitions, its messages and its packs."""
