"""Reads the encodings in which partners send documents."""
