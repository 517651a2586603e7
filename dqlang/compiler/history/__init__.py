"""The pass that chooses how each expression reads the history, before any code is written."""
