"""Compiles the model of a rule set with the compiler of XQuery: a Python function for each rule and each context."""
