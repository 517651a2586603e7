"""Compiles paths, steps and predicates."""
