"""Compile-time values: their static types, the forms in which code can have them, and the loops that yield them."""
