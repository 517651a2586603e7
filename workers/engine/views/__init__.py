"""Runs relations and views in tasks: sources turn histories into steps, and the home task applies all steps."""
