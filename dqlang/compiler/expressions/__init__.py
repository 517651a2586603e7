"""Compiles the remaining families of expressions, one to a module."""
