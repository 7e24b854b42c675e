"""Syntax trees to plans, with every problem reported on the way."""
