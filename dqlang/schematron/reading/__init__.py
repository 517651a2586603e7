"""Reads an ISO Schematron rule set into the model of `dqlang.schematron.model`."""

from dqlang.schematron.reading.schemas import read_schema

__all__ = ["read_schema"]
