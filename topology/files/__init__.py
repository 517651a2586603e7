"""Folders that survive a crash."""
