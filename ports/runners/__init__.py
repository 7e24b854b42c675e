"""Adapters of the CodeRunner port."""
