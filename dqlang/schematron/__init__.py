"""ISO Schematron: reads a rule set into a model of XQuery trees, and compiles that model."""
