"""The interfaces by which messages come in."""
