"""Reads the encodings in which remote systems send documents."""
