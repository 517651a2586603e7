"""Fingerprints tell whether stored messages still fit a changed application."""
