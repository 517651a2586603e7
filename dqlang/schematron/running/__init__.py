"""Runs a compiled rule set on a document."""
