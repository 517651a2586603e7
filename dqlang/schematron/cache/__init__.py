"""Keeps compiled rule sets between starts."""
