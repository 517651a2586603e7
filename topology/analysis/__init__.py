"""Finds the parts of an application that can run apart."""
