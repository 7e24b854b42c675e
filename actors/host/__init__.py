"""Gives actors their mailboxes, commits and timers."""
