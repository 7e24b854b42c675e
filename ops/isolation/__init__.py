"""Runs the steps that may be killing their workers in subprocesses, to find the guilty one."""
