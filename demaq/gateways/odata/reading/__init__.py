"""Reads of a snapshot: queries, scans in slices, sorting, and the pages of a result."""
