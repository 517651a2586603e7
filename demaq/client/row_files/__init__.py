"""Reads the rows of a relation from CSV and JSON Lines, as people and spreadsheets save them."""
