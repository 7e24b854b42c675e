"""Adapters for outside channels."""
