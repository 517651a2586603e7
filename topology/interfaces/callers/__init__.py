"""The lists of named callers: their lines, the hashes of their secrets, and the subjects of their certificates."""
