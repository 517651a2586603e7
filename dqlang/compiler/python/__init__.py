"""The target language: Python expressions and statements as typed nodes, and the writer that assembles a module."""
