"""Checked definitions to diagrams, and diagrams to Mermaid."""
