"""The options of each interface: their names, types, defaults and constraints."""
