"""Computes the fingerprints that tell whether stored messages still fit an application."""
