"""Runs the application's code for one message: its rules, and the `require` conditions of its slices."""
