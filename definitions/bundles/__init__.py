"""Bundles on disk: finding them, and gathering the files of a revision."""
