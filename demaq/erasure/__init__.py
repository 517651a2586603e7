"""Erases a slice: finds its messages wherever they stand, has them removed, and reports on it."""
