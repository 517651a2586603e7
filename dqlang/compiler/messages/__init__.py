"""Compiles access to the trigger and the history, and the updates that a rule returns."""
