"""Holds messages against the XML Schemas and the Schematron rule sets of their queue."""
