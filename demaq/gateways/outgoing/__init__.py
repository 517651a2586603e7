"""The interfaces by which messages leave."""
