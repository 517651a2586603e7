"""Writes a plan's folder."""
