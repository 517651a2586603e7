"""A task runs the rules for its messages, in the same way on every log."""
