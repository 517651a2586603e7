"""Bounded listeners, and safe descriptions of network errors."""
